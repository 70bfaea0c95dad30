"""One namespace, as its administrator sees it."""

import json

AUDIENCE = "elasticcluster.dev"
RESOURCE = {"apiGroups": ["elasticcluster.dev"], "resources": ["elasticclusters"]}
GROUPS = {
    "deployments": "apps/v1",
    "elasticclusters": "elasticcluster.dev/v1",
    "elasticclusterledgers": "elasticcluster.dev/v1",
    "endpointslices": "discovery.k8s.io/v1",
    "events": "events.k8s.io/v1",
    "leases": "coordination.k8s.io/v1",
    "poddisruptionbudgets": "policy/v1",
    "roles": "rbac.authorization.k8s.io/v1",
    "rolebindings": "rbac.authorization.k8s.io/v1",
}


class Namespace:
    """The control plane has `call` for a request, and `run` for a command such as kubectl."""

    def __init__(self, control_plane, name):
        self.control_plane, self.name = control_plane, name

    def make(self, labels=None):
        metadata = {"name": self.name, "labels": labels}
        self.control_plane.call("POST", "/api/v1/namespaces", {"metadata": metadata}).ok()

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
        return self.control_plane.run("kubectl", "--namespace", self.name, *arguments, **options)

    def helm(self, *arguments, **options):
        command = ["helm", "--namespace", self.name, *arguments]
        return self.control_plane.run(*command, **options).stdout

    def apply(self, *objects):
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--filename", "-", stdin=json.dumps(items))

    def try_evict(self, pod):
        """As `kubectl drain` does."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        return self.call("POST", f"pods/{pod}/eviction", eviction)

    def evict(self, pod):
        self.try_evict(pod).ok()

    def account(self, name, *verbs, on_ledgers=()):
        """Makes a service account that may do this to ElasticClusters and ledgers, and no more."""
        named = {"metadata": {"name": name}}
        self.create("serviceaccounts", named)
        if verbs:
            rules = [RESOURCE | {"verbs": verbs}]
            if on_ledgers:
                rules += [RESOURCE | {"resources": ["elasticclusterledgers"], "verbs": on_ledgers}]
            self.create("roles", named | {"rules": rules})
            subjects = [{"kind": "ServiceAccount", "name": name, "namespace": self.name}]
            role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
            self.create("rolebindings", named | {"subjects": subjects, "roleRef": role})

    def token(self, account="default", audience=AUDIENCE, pod=None):
        """With no audience, it is an ordinary token for the API server."""
        spec = {"audiences": [audience] if audience else []}
        if pod:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": pod}
        return self.create(f"serviceaccounts/{account}/token", {"spec": spec})["status"]["token"]
