"""The only code that calls Kubernetes, apart from the controller's watches.

`client.Kube` reads and writes objects without a cache, and returns the typed view that
`kinds` names for each kind. `connection` finds the API server and logs in.
"""
