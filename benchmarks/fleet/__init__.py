"""How quick, quiet and small the controller is with a fleet. The Azure side is simulated.

The controller is `capz-bastion run --leader-elect` in a process of its own, with precompiled
bytecode, its default budget and the rights that the install manifests give it. It talks to a real
API server and to the fake Azure, which enforces Azure's published rate limits. One factor speeds
up Azure's operations, the refill of its limits, the sweep and the SDK's polling. The latency of
a request and every measured time are not scaled. The fake lists 100 items a page.
`method.py` holds the numbers. `--only` selects the parts below.

Clusters are copies of one that the stand-in for CAPZ built, marked as externally managed so that
it leaves them alone. It builds only the jump VMs. A bastion is applied by adding `bastionSpec` to
the AzureCluster, or for azureBastion by writing a Bastion. It is ready when Ready, UpToDate and
PublicSSHClosed are all true.

latency
    One bastion of each strategy, on a controller that has seen no operation yet. The critical
    path is the longest chain of operation times in the plan's graph, with the NIC and VM that
    CAPZ builds, and with writes to one NSG or vnet in turn. The baseline takes the same plan on
    a twin cluster at the same time, step by step through the SDK's `begin_*` calls. The ratio to a
    path in which the rules of one write are one operation is recorded too, without a target. A
    write of a whole NSG counts as a write to each of our rules that it changes, or else to all.

wake
    An on-demand jump VM is built and goes to sleep, and the controller is restarted. The time runs
    from a grant's create request until the grant is Ready, which takes its rule and a running VM
    with its address. The critical path is three operations, which the fake's log must show in this
    order: the NIC, the VM, and the NIC again for the public IP. The rule is written meanwhile.

burst
    50 grants on one controlPlaneNode bastion expire in the same second, and a new one is created a
    tenth of an operation later. The first time runs from the expiry to the end of the operation
    that removes their last rule, the second from the create request until the new grant is Ready.

planning
    The CPU time of one run of the planner with 100 and with 1,000 rules in each NSG, in turn: the
    median ratio of five rounds, after one that warms the caches. It takes every strategy with
    every shape in `shapes.py`, and two shapes also with 50 grants. The figure is the worst of them.

stalls
    The controller builds a bastion and opens six grants in an NSG with 990 foreign rules, while
    another process asks for /healthz every 5 ms. The longest wait is the stall, and includes any
    wait for a core. Then the controller gets SIGTERM in the middle of a pass.

history
    `capz-bastion history -A` in a process of its own, from its start to its exit: with no records,
    one for each cluster of the fleet, and ten. Each time is the median of three runs, and each run
    must show every record. The figure is the worst ratio of the three output formats.

fleet
    The strategies take turns over 10 subscriptions, with 10 clusters in each namespace. One
    cluster in 19 has `access.certificates`. Only step 6 asks for grants on those.
    1. Build: all bastions are applied at once.
    2. Steady state: 19 sweeps, one more than it takes to list every type of resource. All reads
       count, for each cluster and each 5 minutes before scaling. A small fleet misses the target,
       because its subscriptions' listings are shared among few clusters.
    3. Drift: the deny is deleted in 30 clusters all over the fleet, evenly over one sweep. The
       worst time until Azure accepts our write is multiplied by the time scale. That multiplies
       the unscaled requests and passes too, so it overstates.
    4. Restart: SIGTERM, a grant is created, and a new process starts. The time runs from that
       start to the rule's PUT. Writes are counted until it has passed over the whole fleet. That
       resync gives the CPU for each cluster, and the reads of the cluster that needs the most.
    5. Grants: another restart queues the whole fleet, and grants arrive at a fixed rate while that
       resync runs. Each is timed from its create request to the answer to its rule's PUT.
    6. Certificates: the same again with twice as many grants, each with a user, a key and a source.
       Each is timed from its create request until a watch shows its `status.certificate`.
    A fleet of a tenth the size is first built and resynced in a sandbox of its own, for the CPU
    ratios. CPU time leaves out the start of the process, until it leads. Memory is the highest
    peak RSS of the four processes. Both come from /proc. Azure calls come from the fake's log,
    and Kubernetes writes from the API server's audit log, less the renewals of the Lease.

set
    A second fleet gets controlPlaneNode Bastions, which one BastionSet takes up. A new process
    then passes over every cluster and the set. After that a Cluster's label is changed, and the
    API server must count another full listing by the set's pass. One more sweep ends it. Every
    write of that process counts. Then the set is deleted and its label taken off the Bastions, and
    another process does the same for as long. The memory is each process's peak RSS.

sweep
    Steps 1 to 3 of `fleet` alone. A whole run leaves it out, because `fleet` has its figures.

certificates
    Steps 1 and 6 of `fleet` alone. A whole run leaves this out too.
"""
