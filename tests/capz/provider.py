"""Run CAPZ and ASO on a management cluster, against the fake Azure."""

from contextlib import ExitStack, contextmanager

from tests.capz import aso
from tests.e2e.cluster_api import management_cluster
from tests.support.managers import Manager
from tests.support.proxy import Proxy, address_of

# CAPZ has no setting for Azure's address, so a proxy leads these names to the fake.
AZURE_HOSTS = ("management.azure.com", "login.microsoftonline.com")
ASO_FLAGS = ("--crd-management=none", "--secure-metrics=false")
CAPZ_FLAGS = (
    "--diagnostics-address=0",
    "--feature-gates=MachinePool=false,ASOAPI=false",
    # The fake answers at once, so CAPZ's usual pauses would be most of a test's time.
    "--debouncing-timer=500ms",
    "--reconciler-requeue=1s",
)


class Provider:
    """`calls` holds what CAPZ and ASO sent to Azure, and `our_calls` what the controller sent."""

    def __init__(self, lab, proxy):
        self.lab, self.proxy = lab, proxy
        self.calls, self.our_calls = [], []
        lab.sandbox.azure.observers[:] = [self._record]

    def _record(self, call):
        # All three sign in with the cluster's identity, so only the host name tells them apart.
        if call.origin != self.lab.sandbox.azure.endpoint:
            self.calls.append(call)
        else:
            self.our_calls.append(call)
            self.lab.sent_bodies.record(call)


@contextmanager
def azure_provider(directory, capi_binaries, binaries):
    options = {"capz": False, "azure_hosts": AZURE_HOSTS}
    with ExitStack() as stack:
        crds = binaries / "config/crd/bases"
        lab = stack.enter_context(management_cluster(directory, capi_binaries, crds, **options))
        fake = lab.sandbox.azure.endpoint.removeprefix("https://")
        proxy = lab.run(Proxy({f"{host}:443": fake for host in AZURE_HOSTS}).start())
        stack.callback(lab.loop.call_soon_threadsafe, proxy.server.close)
        provider = Provider(lab, proxy)
        # With AZURE_SUBSCRIPTION_ID, ASO would build a default credential.
        env = {
            "HTTPS_PROXY": f"http://{address_of(proxy.server)}",
            "SSL_CERT_FILE": str(lab.sandbox.azure.ca_file),
        }

        operator = Manager(lab, "aso")
        for manifest in (
            *(aso.definition(k, operator) for k in aso.KINDS),
            *aso.webhooks(operator),
        ):
            lab.run(lab.kube.create(manifest))
        established = lab.kubectl("wait", "--for=condition=Established", "crds", "--all")
        assert established.returncode == 0, established.stderr
        aso_env = env | {"POD_NAMESPACE": "default", "MAX_CONCURRENT_RECONCILES": "4"}
        stack.enter_context(operator.running(binaries / "aso", *ASO_FLAGS, env=aso_env))

        capz = Manager(lab, "capz")
        stack.enter_context(capz.running(binaries / "capz", *CAPZ_FLAGS, env=env))
        capz.install_webhooks(binaries / "config/webhook/manifests.yaml")
        yield provider
