"""One namespace, as its administrator sees it."""

import itertools

AUDIENCE = "elasticcluster.dev"
GROUPS = {
    "elasticclusters": "elasticcluster.dev/v1",
    "elasticclusterledgers": "elasticcluster.dev/v1",
    "events": "events.k8s.io/v1",
    "leases": "coordination.k8s.io/v1",
    "roles": "rbac.authorization.k8s.io/v1",
    "rolebindings": "rbac.authorization.k8s.io/v1",
}

_numbers = itertools.count(1)


class Namespace:
    def __init__(self, control_plane):
        self.control_plane = control_plane
        self.name = f"test-{next(_numbers):03}"
        control_plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}}).ok()
        # No pod is admitted without it, and there is no controller to make it.
        self.create("serviceaccounts", {"metadata": {"name": "default"}})

    def call(self, method, path, body=None, content_type="application/json"):
        """`path` begins with a plural, such as `pods/demo-0-1/status`."""
        group = GROUPS.get(path.partition("/")[0].partition("?")[0])
        url = f"{f'/apis/{group}' if group else '/api/v1'}/namespaces/{self.name}/{path}"
        return self.control_plane.call(method, url, body, {"Content-Type": content_type})

    def create(self, path, body):
        return self.call("POST", path, body).ok()

    def get(self, path):
        """None if there is no such object."""
        reply = self.call("GET", path)
        return None if reply.status == 404 else reply.ok()

    def list(self, plural):
        return self.get(plural)["items"]

    def try_patch(self, path, patch):
        return self.call("PATCH", path, patch, "application/merge-patch+json")

    def patch(self, path, patch):
        return self.try_patch(path, patch).ok()

    def delete(self, path, **options):
        self.call("DELETE", path, options).ok()

    def label(self, labels):
        path, patch = f"/api/v1/namespaces/{self.name}", {"metadata": {"labels": labels}}
        headers = {"Content-Type": "application/merge-patch+json"}
        self.control_plane.call("PATCH", path, patch, headers).ok()

    def kubectl(self, *arguments, **options):
        return self.control_plane.kubectl("--namespace", self.name, *arguments, **options)

    def token(self, account="default", audience=AUDIENCE, pod=None):
        """With no audience, it is an ordinary token for the API server."""
        spec = {"audiences": [audience] if audience else []}
        if pod:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": pod}
        return self.create(f"serviceaccounts/{account}/token", {"spec": spec})["status"]["token"]
