"""The labels, annotations and tags that we read and write. All of them are stored formats."""

GROUP = "bastion.cluster.x-k8s.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

FINALIZER = f"{GROUP}/cleanup"

# On a Bastion.
RECORD = f"{GROUP}/record"
SOURCE = f"{GROUP}/source"
SUSPENDED = f"{GROUP}/suspended"
# A label on a copy, with the cluster's name. It outlasts a restore that drops annotations.
COPY_OF = f"{GROUP}/copy-of"
USAGE = f"{GROUP}/usage"
# The fingerprint of the user CA to replace, or one step of that: `start` or `finish`.
ROTATE_CA = f"{GROUP}/rotate-ca"
# Any text. Each new one asks for new host keys, and the keys' Secrets note the last that they had.
ROTATE_HOST_KEYS = f"{GROUP}/rotate-host-keys"
# The names of the jump Machines to replace, separated by commas.
RESTART = f"{GROUP}/restart"
# A label with the name of the BastionSet that writes the Bastion.
SET = f"{GROUP}/set"
# When its set gave it a change that replaces hosts. It is removed once the Bastion is ready.
ROLLING_SINCE = f"{GROUP}/rolling-since"

# On a grant with a name on it: its UID. A move or a restore keeps it, and gives a new UID.
ORIGINAL_UID = f"{GROUP}/original-uid"

# Labels on a BastionGrantRecord. It has one of the two; the second holds a Unix time.
RECORD_OPEN = f"{GROUP}/open"
RECORD_FINISHED = f"{GROUP}/finished"

# On the Secret of the user CA: a label with the cluster's name, and when a rotation started.
CA_OF = f"{GROUP}/ca-of"
ROTATION_STARTED = f"{GROUP}/rotation-started"

# On the Kubernetes objects of a jump VM.
OWNER_LABEL = f"{GROUP}/cluster"
ADOPT = f"{GROUP}/adopt"
HOST_KEY = f"{GROUP}/host-key"
HOST_KEY_EPOCH = f"{GROUP}/host-key-epoch"
KEY_FINGERPRINTS = f"{GROUP}/key-fingerprints"
CA_FINGERPRINTS = f"{GROUP}/ca-fingerprints"
DERIVED_FROM = f"{GROUP}/derived-from"
APPLIED_METADATA = f"{GROUP}/applied-metadata"

# In Azure.
OWNER_TAG = "capz-bastion_owner"
ATTACHED_TAG = "capz-bastion_attached"

# Cluster API's and CAPZ's own.
CAPI_GROUP = "cluster.x-k8s.io"
CAPZ_GROUP = "infrastructure.cluster.x-k8s.io"
CAPZ_API_VERSION = f"{CAPZ_GROUP}/v1beta1"
CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
CONTROL_PLANE = "cluster.x-k8s.io/control-plane"
DEPLOYMENT_NAME = "cluster.x-k8s.io/deployment-name"
CLONED_FROM = "cluster.x-k8s.io/cloned-from-name"
MANAGED_BY = "cluster.x-k8s.io/managed-by"
PAUSED = "cluster.x-k8s.io/paused"
WATCH_FILTER = "cluster.x-k8s.io/watch-filter"
TOPOLOGY_OWNED = "topology.cluster.x-k8s.io/owned"
DELETE_FOR_MOVE = "clusterctl.cluster.x-k8s.io/delete-for-move"
CAPZ_OWNER_TAG_PREFIX = "sigs.k8s.io_cluster-api-provider-azure_cluster_"

# Velero's label on all that it restores.
RESTORED_BY_VELERO = "velero.io/restore-name"
