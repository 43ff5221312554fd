"""Two clusters of each flavor in one namespace, where ASO's objects must not share a name."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from capz_bastion.api.raw import dig
from tests.capz import kubeadm
from tests.e2e.test_generate import FLAVORS, STRATEGIES, apply, generate
from tests.support.site import STRANGER, Site


def create(site, clusterctl, flavor):
    objects = generate(clusterctl, site, f"cluster-template-{flavor}.yaml")
    [cluster] = [obj for obj in objects if obj["kind"] == "Cluster"]
    if cluster_class := dig(cluster, "spec", "topology", "classRef", "name"):
        apply(site, generate(clusterctl, site, f"clusterclass-{cluster_class}.yaml"))
    apply(site, objects)


@pytest.mark.parametrize("flavor", FLAVORS)
def test_two_clusters_in_one_namespace_each_get_their_network_and_bastion(site, clusterctl, flavor):
    sites = [site, Site(site.lab, "other", namespace=site.namespace)]
    for each in sites:
        create(each, clusterctl, flavor)

    with ThreadPoolExecutor() as pool:
        list(pool.map(kubeadm.bring_up, sites))
        for each in sites:
            status = each.ready()
            assert status["strategy"] == STRATEGIES[flavor]
            assert [endpoint["ready"] for endpoint in status["endpoints"]] == [True]
            assert len(each.resources("natGateways")) == 1
            assert not each.admits(STRANGER)
        list(pool.map(kubeadm.delete, sites))

    for each in sites:
        each.gone("Bastion")
        assert each.resources() == []
