apiVersion: v2
name: elastic-cluster
description: Gives a changing group of pods ranks, shards and a line of succession
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.33.0-0"
keywords: [operator, sharding, elastic-training, leader-election]
