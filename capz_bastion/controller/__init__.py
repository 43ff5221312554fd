"""The long-running process behind `capz-bastion run`. It decides when to reconcile a cluster.

manager.py starts everything and waits for the Lease (lease.py). watches.py receives Kubernetes
events, triggers.py maps each to a cluster, and queue.py runs the reconciler for that cluster, with
backoff and a periodic resync. What happens during a pass is up to `capz_bastion.reconcile`.
"""
