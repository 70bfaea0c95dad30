"""People at a shell, each with a kubeconfig of their own."""

from commands import Shell


def administrator(namespace, directory):
    kubeconfig = namespace.control_plane.kubeconfig
    return Shell(directory, ("-n", namespace.name), {"KUBECONFIG": kubeconfig})


def person(namespace, directory, *verbs, on_ledgers=(), proxy=None):
    """Someone who may do this to the namespace's ElasticClusters and ledgers, and nothing else."""
    name = "-".join(["may", *verbs, *on_ledgers])
    namespace.account(name, *verbs, on_ledgers=on_ledgers)
    token = namespace.token(name, audience=None)
    kubeconfig = namespace.control_plane.write_kubeconfig(directory / f"{name}.json", token, proxy)
    return Shell(directory, ("-n", namespace.name), {"KUBECONFIG": kubeconfig})
