"""Where the API server is and how to prove who we are, as the official client works it out."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from controller.errors import UserError
from controller.proxy import proxy_for

DEFAULT_NAMESPACE = "wattshed-system"
LOOPBACK = ("localhost", "127.0.0.1", "::1")  # which kubectl does not proxy either
OWN_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Credentials:
    configuration: Any  # the official client's
    in_cluster: bool = False  # they are those of the pod that this runs in

    @property
    def server(self) -> str:
        return str(self.configuration.host).rstrip("/")

    def authorization(self) -> str | None:
        """The header's value. It may block: a rotated token is read, or a plugin is run."""
        setting = self.configuration.auth_settings().get("BearerToken")
        return setting["value"].strip() if setting and setting["value"] else None

    def tls(self) -> ssl.SSLContext:
        settings = self.configuration
        context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        # Python 3.13 refuses the CA certificates of older clusters, which kubectl accepts.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not settings.verify_ssl:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
        return context


def load_credentials(
    kubeconfig: Path | str | None = None, context: str | None = None
) -> Credentials:
    """From the named file, else $KUBECONFIG, else the pod's account, else ~/.kube/config."""
    import kubernetes  # takes a second to import

    config: Any = kubernetes.config
    configuration = kubernetes.client.Configuration()
    configuration.proxy = None  # it has taken HTTPS_PROXY, with no regard for NO_PROXY
    path = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
    in_cluster = not path and not context and "KUBERNETES_SERVICE_HOST" in os.environ
    path = path or "~/.kube/config"
    try:
        if in_cluster:
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(path, context, configuration, persist_config=False)
            if urlsplit(configuration.host).hostname not in LOOPBACK:
                configuration.proxy = configuration.proxy or proxy_for(configuration.host)
    except (config.ConfigException, yaml.YAMLError, TypeError, AttributeError) as error:
        source = "the pod's service account" if in_cluster else f"kubeconfig {path}"
        # A YAML error quotes the offending line, which may hold a token.
        cause = str(error) if isinstance(error, config.ConfigException) else "it is malformed"
        raise UserError(f"cannot use {source}: {cause}") from None
    return Credentials(configuration, in_cluster)


def own_namespace() -> str:
    """The namespace of the pod that this runs in, or the one that the manifests use."""
    if OWN_NAMESPACE_FILE.exists():
        return OWN_NAMESPACE_FILE.read_text().strip()
    return DEFAULT_NAMESPACE


def context_namespace(kubeconfig: Path | str | None = None, context: str | None = None) -> str:
    """The namespace that kubectl would use without -n. Call it once the credentials have loaded."""
    import kubernetes

    path = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
    if not path and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return own_namespace()
    config: Any = kubernetes.config.kube_config
    merged = config.KubeConfigMerger(path or "~/.kube/config").config
    name = context or merged["current-context"]
    return str(merged["contexts"].get_with_name(name)["context"].safe_get("namespace") or "default")
