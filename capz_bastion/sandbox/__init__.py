"""The whole product on one machine: a real API server, a fake Azure and a stand-in for CAPZ.

`harness` starts the parts: `kubernetes`, `azure`, and `standin` for the controllers of Cluster API
and CAPZ. The tests and the `demo` and `sandbox` commands use it. The controller never imports it.
"""
