# Generated from capz_bastion/install by `make generate`. Do not edit.
apiVersion: v2
name: capz-bastion
description: A safe way in to Cluster API Azure clusters
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.30.0-0'
