"""The project's services, and the agent that Pub/Sub acts as."""

from pulumi_gcp import projects

from infra.component import Component
from infra.stack import Stack

_SERVICES = (
    "artifactregistry",
    "biglake",  # Google lists this and bigqueryreservation for tables over manifests and over Delta
    "bigquery",
    "bigqueryconnection",
    "bigqueryreservation",
    "bigquerystorage",
    "cloudbuild",
    "cloudfunctions",
    "cloudresourcemanager",
    "cloudscheduler",
    "iam",
    "logging",
    "monitoring",
    "pubsub",
    "run",
    "storage",
)


class Apis(Component):
    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        # They stay on at destroy: other stacks, and other people, share the project.
        enabled = {
            name: projects.Service(
                name, service=f"{name}.googleapis.com", disable_on_destroy=False, opts=self.child()
            )
            for name in _SERVICES
        }
        # A new project has no agent until it is asked for, and a grant to a missing one fails.
        self.pubsub_agent = projects.ServiceIdentity(
            "pubsub", service=enabled["pubsub"].service, opts=self.child()
        ).member
        self.register_outputs({"pubsub_agent": self.pubsub_agent})
