"""Clusters with a controller each, and a checker that sees each of its writes to Azure."""

from concurrent.futures import ThreadPoolExecutor

from capz_bastion.sandbox.azure.wire import ArmError
from capz_bastion.sandbox.examples import CLIENT_ID
from tests.integration.faults.clock import Clock
from tests.integration.faults.controller import Controller, Write
from tests.integration.faults.fleet import Fleet
from tests.integration.faults.write_checker import WriteChecker
from tests.support.site import Site


class Rig:
    def __init__(self, lab):
        self.lab = lab
        self._manager = lab.sandbox.azure._gateway.manager
        self._controllers, self._fleets = {}, []

    def __enter__(self):
        self._seconds = self.lab.fake("GET", "settings")["operationSeconds"]
        self._handle, self._manager.handle = self._manager.handle, self._watched
        return self

    def __exit__(self, *_):
        self.lab.stop_controller()
        for fleet in self._fleets:
            fleet.close()
        for controller in self._controllers.values():
            self.lab.run(controller.close())
        del self._manager.handle
        self.lab.fake("PATCH", "settings", {"operationSeconds": self._seconds})

    def operations_take(self, seconds):
        self.lab.fake("PATCH", "settings", {"operationSeconds": {"default": seconds}})

    def cluster(self):
        """A running cluster, as the Controller that serves it."""
        site = Site(self.lab).start()
        site.create("Secret", "demo-bastion-theirs", stringData={"not": "ours"})
        checker = WriteChecker(site, lambda: self._manager.everything(site.subscription), Clock())
        controller = self.lab.run(Controller(site, checker).open())
        self._controllers[site.subscription] = controller
        return controller

    def fleet(self, size=3):
        """Running clusters that only one set can reach."""
        with ThreadPoolExecutor(size) as threads:
            fleet = Fleet(self.lab, list(threads.map(lambda _: self.cluster(), range(size))))
        self._fleets.append(fleet)
        return fleet

    def _watched(self, call):
        controller = self._controllers.get(call.path.split("/")[2])
        if not controller or call.method == "GET":
            return self._handle(call)
        try:
            return self._ours(controller, call) if call.caller == CLIENT_ID else self._handle(call)
        finally:
            controller.on_azure_write()

    def _ours(self, controller, call):
        write = Write(call.method, *call.path.split("/")[-2:])
        if not controller.may_send(write):
            raise ArmError("InternalServerError", "Its sender died before it was sent.", 500)
        try:
            with controller.checker.checking(write):
                return self._handle(call)
        finally:
            controller.landed(write)
