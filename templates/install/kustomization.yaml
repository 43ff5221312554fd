# Generated from capz_bastion/install by `make generate`. Do not edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- crds.yaml
- policy.yaml
- namespace.yaml
- rbac.yaml
- deployment.yaml
