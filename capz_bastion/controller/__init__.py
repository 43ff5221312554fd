"""The long-running process behind `capz-bastion run`. It decides when to reconcile a cluster.

manager.py starts everything and waits for the Lease (lease.py). watches.py receives Kubernetes
events, triggers.py maps each to a cluster, and sweep.py finds drift in Azure. scheduler.py hands
both to queue.py, which runs passes, and to backstop.py, which closes access if a pass is late.
secrets.py notices changes to users' Secrets, and sets.py runs the passes over BastionSets.
What happens during a pass is up to `capz_bastion.reconcile`.
"""
