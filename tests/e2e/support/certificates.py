"""A CA that stands in for the user's own, behind `tls.existingSecret`."""

import secrets
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from e2e.support import release
from e2e.support.kubectl import Pod, run

SECRET = "e2e-certificate"


class Authority:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._make("ca")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.issue()
        try:
            with release.restored():
                release.upgrade(f"tls.existingSecret={SECRET}")
                yield
        finally:
            release.namespace.kubectl("delete", "secret", SECRET)

    def issue(self) -> bytes:
        """Puts a new certificate and key in the Secret, and returns the certificate."""
        signer = ["-CA", self._directory / "ca.crt", "-CAkey", self._directory / "ca.key"]
        name = ["-addext", f"subjectAltName=DNS:{release.URL_HOST}"]
        self._make("tls", *signer, *name, "-addext", "basicConstraints=CA:FALSE")
        files = {it: (self._directory / it).read_text() for it in ("ca.crt", "tls.crt", "tls.key")}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}}
        release.namespace.apply(secret | {"stringData": files})
        return ssl.PEM_cert_to_DER_cert(files["tls.crt"])

    def renew(self) -> bytes:
        certificate = self.issue()
        # A change to a pod has the kubelet refresh its volumes now, not within the next minute.
        nudge = f"renewal={secrets.token_hex(4)}"
        release.namespace.kubectl("annotate", "pods", "--all", "--overwrite", nudge)
        return certificate

    def served_by(self, pod: Pod) -> bytes:
        """Dials the pod, which takes the network of scripts/cluster."""
        context = ssl.create_default_context(cafile=self._directory / "ca.crt")
        with (
            socket.create_connection((pod.address, 8443), timeout=30) as connection,
            context.wrap_socket(connection, server_hostname=release.URL_HOST) as secured,
        ):
            return secured.getpeercert(binary_form=True)

    def _make(self, name: str, *options: object) -> None:
        stem = self._directory / name
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{stem}.key", "-out", f"{stem}.crt"]
        run("openssl", "req", "-x509", "-days", 30, "-subj", f"/CN={name}", *key, *files, *options)
