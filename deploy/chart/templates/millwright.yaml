{{- /* Made from the code by `make generate`. */}}
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    openshift.io/node-selector: ""
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
  name: millwright-system
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: openshift-config
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: openshift-config-managed
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-config
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: openshift-machine-api
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: machineconfigs.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineConfig
    plural: machineconfigs
    shortNames:
      - mc
    singular: machineconfig
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: ".metadata.annotations.machineconfiguration\\.openshift\\.io/generated-by-controller-version"
          name: GeneratedByController
          type: string
        - jsonPath: ".spec.config.ignition.version"
          name: IgnitionVersion
          type: string
        - jsonPath: ".metadata.creationTimestamp"
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          description: "A part of the configuration of the machines in a pool."
          properties:
            spec:
              description: "What a machine is to have. Values are checked when a pool is rendered."
              properties:
                baseOSExtensionsContainerImage:
                  description: "The image that holds the extensions' packages."
                  type: string
                config:
                  description: "An Ignition config, of spec 2.2 or 3.0 to 3.6."
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                extensions:
                  description: "Optional parts of the operating system to install."
                  items:
                    type: string
                  type: array
                fips:
                  description: "Whether the machine runs in FIPS mode. It cannot change after the first boot."
                  type: boolean
                kernelArguments:
                  description: "Arguments to add to the kernel's command line."
                  items:
                    type: string
                  type: array
                kernelType:
                  description: "`default`, `realtime` or `64k-pages`."
                  type: string
                osImageURL:
                  description: "The operating system image."
                  type: string
              type: object
          title: Definition
          type: object
      served: true
      storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: machineconfigpools.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineConfigPool
    plural: machineconfigpools
    shortNames:
      - mcp
    singular: machineconfigpool
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: ".status.configuration.name"
          name: Config
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Updated\")].status"
          name: Updated
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Updating\")].status"
          name: Updating
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Degraded\")].status"
          name: Degraded
          type: string
        - jsonPath: ".status.machineCount"
          name: MachineCount
          type: number
        - jsonPath: ".status.readyMachineCount"
          name: ReadyMachineCount
          type: number
        - jsonPath: ".status.updatedMachineCount"
          name: UpdatedMachineCount
          type: number
        - jsonPath: ".status.degradedMachineCount"
          name: DegradedMachineCount
          type: number
        - jsonPath: ".metadata.creationTimestamp"
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          description: "A set of nodes that share one rendered MachineConfig."
          properties:
            spec:
              description: "Which configs go to which nodes, and how fast."
              properties:
                configuration:
                  description: "The rendered config that the nodes are to reach. The controller sets it."
                  properties:
                    apiVersion:
                      description: "API version of the referent."
                      type: string
                    fieldPath:
                      description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                      type: string
                    kind:
                      description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                      type: string
                    name:
                      description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                      type: string
                    namespace:
                      description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                      type: string
                    resourceVersion:
                      description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                      type: string
                    source:
                      description: "The MachineConfigs that were merged, in order."
                      items:
                        description: "ObjectReference contains enough information to let you inspect or modify the referred object."
                        properties:
                          apiVersion:
                            description: "API version of the referent."
                            type: string
                          fieldPath:
                            description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                            type: string
                          kind:
                            description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                            type: string
                          name:
                            description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                            type: string
                          namespace:
                            description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                            type: string
                          resourceVersion:
                            description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                            type: string
                          uid:
                            description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                            type: string
                        type: object
                      type: array
                    uid:
                      description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                      type: string
                  type: object
                machineConfigSelector:
                  description: "The MachineConfigs that are merged for this pool. An empty selector selects none."
                  properties:
                    matchExpressions:
                      description: "matchExpressions is a list of label selector requirements. The requirements are ANDed."
                      items:
                        description: "A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values."
                        properties:
                          key:
                            description: "key is the label key that the selector applies to."
                            type: string
                          operator:
                            description: "operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist."
                            type: string
                          values:
                            description: "values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch."
                            items:
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: "matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is \"key\", the operator is \"In\", and the values array contains only \"value\". The requirements are ANDed."
                      type: object
                  type: object
                maxUnavailable:
                  description: "How many nodes, or what percentage of them, may be out of service at once. At least one."
                  x-kubernetes-int-or-string: true
                nodeSelector:
                  description: "The nodes of this pool. An empty selector selects none."
                  properties:
                    matchExpressions:
                      description: "matchExpressions is a list of label selector requirements. The requirements are ANDed."
                      items:
                        description: "A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values."
                        properties:
                          key:
                            description: "key is the label key that the selector applies to."
                            type: string
                          operator:
                            description: "operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist."
                            type: string
                          values:
                            description: "values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch."
                            items:
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: "matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is \"key\", the operator is \"In\", and the values array contains only \"value\". The requirements are ANDed."
                      type: object
                  type: object
                osImageStream:
                  description: "On OpenShift, the stream of the OSImageStream that the nodes run. By default worker's, or the cluster's."
                  properties:
                    name:
                      description: "The object's name."
                      type: string
                  required:
                    - name
                  type: object
                paused:
                  description: "While true, no further node starts an update."
                  type: boolean
                pinnedImageSets:
                  description: "The PinnedImageSets that the pool selects. The controller sets it."
                  items:
                    description: "A reference to a cluster-scoped object."
                    properties:
                      name:
                        description: "The object's name."
                        type: string
                    required:
                      - name
                    type: object
                  type: array
              type: object
            status:
              description: "How far the nodes are from the pool's target."
              properties:
                certExpirys:
                  description: "When the certificates in the pool's config expire."
                  items:
                    description: "When one certificate expires."
                    properties:
                      bundle:
                        description: "The bundle that holds it."
                        type: string
                      expiry:
                        description: "The end of its validity."
                        format: date-time
                        type: string
                      subject:
                        description: "Its subject."
                        type: string
                    required:
                      - bundle
                      - subject
                    type: object
                  type: array
                conditions:
                  description: |-
                    `Updated`, `Updating`, `NodeDegraded`, `RenderDegraded` and `Degraded`; and while they hold,
                    `NodesExcluded` and `Unverified`.
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    type: object
                  type: array
                configuration:
                  description: "The last rendered config that every node reached."
                  properties:
                    apiVersion:
                      description: "API version of the referent."
                      type: string
                    fieldPath:
                      description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                      type: string
                    kind:
                      description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                      type: string
                    name:
                      description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                      type: string
                    namespace:
                      description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                      type: string
                    resourceVersion:
                      description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                      type: string
                    source:
                      description: "The MachineConfigs that were merged, in order."
                      items:
                        description: "ObjectReference contains enough information to let you inspect or modify the referred object."
                        properties:
                          apiVersion:
                            description: "API version of the referent."
                            type: string
                          fieldPath:
                            description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                            type: string
                          kind:
                            description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                            type: string
                          name:
                            description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                            type: string
                          namespace:
                            description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                            type: string
                          resourceVersion:
                            description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                            type: string
                          uid:
                            description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                            type: string
                        type: object
                      type: array
                    uid:
                      description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                      type: string
                  type: object
                degradedMachineCount:
                  description: "Nodes whose update failed or is overdue."
                  format: int32
                  type: integer
                machineCount:
                  description: "Nodes in the pool."
                  format: int32
                  type: integer
                observedGeneration:
                  description: "The generation of the spec that this status describes."
                  format: int64
                  type: integer
                poolSynchronizersStatus:
                  description: "How many nodes have the pool's PinnedImageSets."
                  items:
                    description: "How many of a pool's nodes have its sets."
                    properties:
                      availableMachineCount:
                        description: "Nodes that are in service."
                        format: uint
                        minimum: 0
                        type: integer
                      machineCount:
                        description: "Nodes in the pool."
                        format: uint
                        minimum: 0
                        type: integer
                      poolSynchronizerType:
                        description: "`PinnedImageSets`."
                        type: string
                      readyMachineCount:
                        description: "Those of them that are in service."
                        format: uint
                        minimum: 0
                        type: integer
                      unavailableMachineCount:
                        description: "The others."
                        format: uint
                        minimum: 0
                        type: integer
                      updatedMachineCount:
                        description: "Nodes that have the sets."
                        format: uint
                        minimum: 0
                        type: integer
                    type: object
                  type: array
                readyMachineCount:
                  description: "Nodes that have reached the target and are in service."
                  format: int32
                  type: integer
                unavailableMachineCount:
                  description: "Nodes that are out of service or being updated."
                  format: int32
                  type: integer
                updatedMachineCount:
                  description: "Nodes that have reached the target."
                  format: int32
                  type: integer
              type: object
          required:
            - spec
          title: MachineConfigPool
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: machineconfignodes.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineConfigNode
    plural: machineconfignodes
    singular: machineconfignode
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: ".spec.pool.name"
          name: PoolName
          type: string
        - jsonPath: ".spec.configVersion.desired"
          name: DesiredConfig
          type: string
        - jsonPath: ".status.configVersion.current"
          name: CurrentConfig
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Updated\")].status"
          name: Updated
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"UpdatePrepared\")].status"
          name: UpdatePrepared
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"UpdateExecuted\")].status"
          name: UpdateExecuted
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"UpdatePostActionComplete\")].status"
          name: UpdatePostActionComplete
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"UpdateComplete\")].status"
          name: UpdateComplete
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Resumed\")].status"
          name: Resumed
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"UpdateCompatible\")].status"
          name: UpdateCompatible
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"AppliedFilesAndOS\")].status"
          name: UpdatedFilesAndOS
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Cordoned\")].status"
          name: CordonedNode
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Drained\")].status"
          name: DrainedNode
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"RebootedNode\")].status"
          name: RebootedNode
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Uncordoned\")].status"
          name: UncordonedNode
          priority: 1
          type: string
      name: v1
      schema:
        openAPIV3Schema:
          description: "The steps of one node's update. It is named after its Node, and owned by it."
          properties:
            spec:
              description: "Which node, and what it is to run."
              properties:
                configVersion:
                  description: "The config that the node is to run."
                  properties:
                    desired:
                      description: "The rendered MachineConfig."
                      type: string
                  required:
                    - desired
                  type: object
                node:
                  description: "The Node."
                  properties:
                    name:
                      description: "The object's name."
                      type: string
                  required:
                    - name
                  type: object
                pool:
                  description: "The node's pool."
                  properties:
                    name:
                      description: "The object's name."
                      type: string
                  required:
                    - name
                  type: object
              required:
                - configVersion
                - node
                - pool
              type: object
            status:
              description: "How far the update has come."
              properties:
                conditions:
                  description: "One for each step: `True` when it is done, `Unknown` while it is under way or has failed."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    type: object
                  type: array
                configVersion:
                  description: "Where the update starts and ends."
                  properties:
                    current:
                      description: "The config that the node last finished updating to."
                      type: string
                    desired:
                      description: "The config that it is updating to."
                      type: string
                  type: object
                observedGeneration:
                  description: "The generation of the spec that this status describes."
                  format: int64
                  type: integer
                pinnedImageSets:
                  description: "The PinnedImageSets of the node's pool."
                  items:
                    description: "One set on one node."
                    properties:
                      currentGeneration:
                        description: "The one that it has."
                        format: int64
                        type: integer
                      desiredGeneration:
                        description: "The generation that the node is to have."
                        format: int64
                        type: integer
                      lastFailedGeneration:
                        description: "The one that it has failed to get."
                        format: int64
                        type: integer
                      lastFailedGenerationError:
                        description: Why.
                        type: string
                      name:
                        description: "The set."
                        type: string
                    required:
                      - name
                    type: object
                  type: array
              type: object
          required:
            - spec
          title: MachineConfigNode
          type: object
          x-kubernetes-validations:
            - rule: "self.metadata.name == self.spec.node.name"
      served: true
      storage: true
      subresources:
        status: {}
    - additionalPrinterColumns:
        - jsonPath: ".spec.pool.name"
          name: PoolName
          type: string
        - jsonPath: ".spec.configVersion.desired"
          name: DesiredConfig
          type: string
        - jsonPath: ".status.configVersion.current"
          name: CurrentConfig
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Updated\")].status"
          name: Updated
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"UpdatePrepared\")].status"
          name: UpdatePrepared
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"UpdateExecuted\")].status"
          name: UpdateExecuted
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"UpdatePostActionComplete\")].status"
          name: UpdatePostActionComplete
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"UpdateComplete\")].status"
          name: UpdateComplete
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Resumed\")].status"
          name: Resumed
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"UpdateCompatible\")].status"
          name: UpdateCompatible
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"AppliedFilesAndOS\")].status"
          name: UpdatedFilesAndOS
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Cordoned\")].status"
          name: CordonedNode
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Drained\")].status"
          name: DrainedNode
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"RebootedNode\")].status"
          name: RebootedNode
          priority: 1
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Uncordoned\")].status"
          name: UncordonedNode
          priority: 1
          type: string
      name: v1alpha1
      schema:
        openAPIV3Schema:
          description: "The steps of one node's update. It is named after its Node, and owned by it."
          properties:
            spec:
              description: "Which node, and what it is to run."
              properties:
                configVersion:
                  description: "The config that the node is to run."
                  properties:
                    desired:
                      description: "The rendered MachineConfig."
                      type: string
                  required:
                    - desired
                  type: object
                node:
                  description: "The Node."
                  properties:
                    name:
                      description: "The object's name."
                      type: string
                  required:
                    - name
                  type: object
                pool:
                  description: "The node's pool."
                  properties:
                    name:
                      description: "The object's name."
                      type: string
                  required:
                    - name
                  type: object
              required:
                - configVersion
                - node
                - pool
              type: object
            status:
              description: "How far the update has come."
              properties:
                conditions:
                  description: "One for each step: `True` when it is done, `Unknown` while it is under way or has failed."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    type: object
                  type: array
                configVersion:
                  description: "Where the update starts and ends."
                  properties:
                    current:
                      description: "The config that the node last finished updating to."
                      type: string
                    desired:
                      description: "The config that it is updating to."
                      type: string
                  type: object
                observedGeneration:
                  description: "The generation of the spec that this status describes."
                  format: int64
                  type: integer
                pinnedImageSets:
                  description: "The PinnedImageSets of the node's pool."
                  items:
                    description: "One set on one node."
                    properties:
                      currentGeneration:
                        description: "The one that it has."
                        format: int64
                        type: integer
                      desiredGeneration:
                        description: "The generation that the node is to have."
                        format: int64
                        type: integer
                      lastFailedGeneration:
                        description: "The one that it has failed to get."
                        format: int64
                        type: integer
                      lastFailedGenerationError:
                        description: Why.
                        type: string
                      name:
                        description: "The set."
                        type: string
                    required:
                      - name
                    type: object
                  type: array
              type: object
          required:
            - spec
          title: MachineConfigNode
          type: object
          x-kubernetes-validations:
            - rule: "self.metadata.name == self.spec.node.name"
      served: true
      storage: false
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: rolloutpolicies.millwright.dev
spec:
  group: millwright.dev
  names:
    kind: RolloutPolicy
    plural: rolloutpolicies
    singular: rolloutpolicy
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: ".spec.canary.count"
          name: Canaries
          type: integer
        - jsonPath: ".spec.canary.soak"
          name: Soak
          type: string
        - jsonPath: ".spec.maintenance.timeZone"
          name: TimeZone
          type: string
        - jsonPath: ".metadata.creationTimestamp"
          name: Age
          type: date
      name: v1alpha1
      schema:
        openAPIV3Schema:
          description: "How the MachineConfigPool of the same name is updated."
          properties:
            spec:
              description: "How the pool of the same name is updated. Every field is optional."
              properties:
                canary:
                  description: "Try each config on a few nodes first."
                  properties:
                    count:
                      description: "How many nodes."
                      format: uint16
                      maximum: 65535
                      minimum: 1
                      type: integer
                    soak:
                      description: "How long they must all stay in service before the others follow."
                      minLength: 2
                      pattern: "^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$"
                      type: string
                  required:
                    - count
                    - soak
                  type: object
                drain:
                  description: "How long a drain may take, and what then."
                  properties:
                    afterDeadline:
                      description: "What follows the deadline. The default is `Wait`."
                      enum:
                        - Wait
                        - Skip
                        - Force
                      type: string
                    deadline:
                      description: "How long a drain may take. The default is `1h`."
                      minLength: 2
                      pattern: "^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$"
                      type: string
                  type: object
                drift:
                  description: "What an agent does about a managed path that differs from its config."
                  enum:
                    - Repair
                    - Report
                  type: string
                followImageTag:
                  description: "Whether to roll out each new image that the tag of osImageURL comes to name."
                  type: boolean
                gates:
                  description: "What else a rollout waits for."
                  items:
                    description: "A gate has a name, and one of the other fields."
                    properties:
                      afterReturn:
                        description: "A Job that must complete once a drained node is back, before its slot is free."
                        properties:
                          cronJob:
                            description: "Its name."
                            type: string
                          namespace:
                            description: "The CronJob's namespace, in which the controller needs the ClusterRole millwright-gates."
                            type: string
                        required:
                          - cronJob
                          - namespace
                        type: object
                      beforeDrain:
                        description: "A Job that must complete before each node's drain."
                        properties:
                          cronJob:
                            description: "Its name."
                            type: string
                          namespace:
                            description: "The CronJob's namespace, in which the controller needs the ClusterRole millwright-gates."
                            type: string
                        required:
                          - cronJob
                          - namespace
                        type: object
                      name:
                        description: "What the pool's status calls it."
                        type: string
                      pods:
                        description: "No node is drained while such a pod runs on it."
                        properties:
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: "Their labels."
                            type: object
                          namespace:
                            description: "Their namespace. The default is every one."
                            type: string
                        required:
                          - matchLabels
                        type: object
                      prometheus:
                        description: "No node starts while this has a result. One during a soak fails the target."
                        properties:
                          alerts:
                            description: "A regular expression for the whole names of the alerts that count when they fire."
                            maxLength: 4000
                            type: string
                          query:
                            description: "A PromQL expression."
                            maxLength: 4000
                            type: string
                          secretName:
                            description: "A Secret in millwright-config with the same address under url, and a token or a ca.crt."
                            type: string
                          url:
                            description: "The server's address, without /api/v1."
                            type: string
                        required:
                          - url
                        type: object
                    required:
                      - name
                    type: object
                  maxItems: 20
                  type: array
                healthChecks:
                  description: "What must pass for an update to count, besides a Ready kubelet and no failed unit."
                  items:
                    description: "One test of a node's health."
                    oneOf:
                      - required:
                          - unit
                      - required:
                          - command
                      - required:
                          - httpGet
                    properties:
                      command:
                        description: "The name of a program in `/etc/millwright/health.d` that must exit with 0."
                        pattern: "^[A-Za-z0-9_][A-Za-z0-9_.-]*$"
                        type: string
                      httpGet:
                        description: "A URL that must answer the node with a status from 200 to 399."
                        pattern: "^https?://[^/]"
                        type: string
                      unit:
                        description: "A systemd unit that must be active."
                        maxLength: 255
                        minLength: 1
                        type: string
                    type: object
                  type: array
                maintenance:
                  description: "Drain and reboot only at these times."
                  properties:
                    timeZone:
                      description: "An IANA time zone, such as `Europe/Berlin` or `UTC`."
                      type: string
                    windows:
                      description: "The windows. They may overlap."
                      items:
                        description: "A weekly window."
                        properties:
                          days:
                            description: "The days on which it opens."
                            items:
                              description: "A day of the week."
                              enum:
                                - Monday
                                - Tuesday
                                - Wednesday
                                - Thursday
                                - Friday
                                - Saturday
                                - Sunday
                              type: string
                            maxItems: 7
                            minItems: 1
                            type: array
                          duration:
                            description: "How long it stays open, in elapsed time."
                            minLength: 2
                            pattern: "^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$"
                            type: string
                          start:
                            description: "When it opens, by the local clock, such as `22:30`."
                            pattern: "^([01][0-9]|2[0-3]):[0-5][0-9]$"
                            type: string
                        required:
                          - days
                          - duration
                          - start
                        type: object
                      maxItems: 50
                      minItems: 1
                      type: array
                  required:
                    - timeZone
                    - windows
                  type: object
                nodeOrder:
                  description: "Which nodes go first. Zone and age decide among equals."
                  properties:
                    label:
                      description: "The label. Nodes without it go last."
                      type: string
                    values:
                      description: "The values that go first, in order. Others follow alphabetically."
                      items:
                        type: string
                      type: array
                  required:
                    - label
                  type: object
                rebootWhenRequired:
                  description: "Whether to restart a node whose OS asks for a reboot, as after an update of its kernel."
                  type: boolean
                rollbackDeadline:
                  description: |-
                    How long an updated node has to become healthy before it goes back, such as `90s` or `1h30m`.
                    The default is `10m`.
                  pattern: "^([1-9][0-9]{0,5}[hms])([0-9]{1,2}[ms]){0,2}$"
                  type: string
                securityUpdates:
                  description: "Whether to roll out the security updates of apt and dnf, whenever a maintenance window opens."
                  type: boolean
                settle:
                  description: "How long the pool's MachineConfigs must be still before they are rendered."
                  minLength: 2
                  pattern: "^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$"
                  type: string
              type: object
          required:
            - spec
          title: RolloutPolicy
          type: object
      served: true
      storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: nodehistories.millwright.dev
spec:
  group: millwright.dev
  names:
    kind: NodeHistory
    plural: nodehistories
    singular: nodehistory
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: ".metadata.annotations.millwright\\.dev/node-deleted"
          name: NodeDeleted
          type: date
        - jsonPath: ".metadata.creationTimestamp"
          name: Age
          type: date
      name: v1alpha1
      schema:
        openAPIV3Schema:
          description: "The latest changes of one node, as its agent has recorded them. It is named after its Node, and outlives it."
          properties:
            spec:
              description: "What has changed on the node."
              properties:
                changes:
                  description: "The changes, oldest first."
                  items:
                    description: "One change of a pool or of a node."
                    properties:
                      actions:
                        description: "What it takes, such as a reboot."
                        items:
                          description: "One thing that a node does for a change."
                          properties:
                            action:
                              description: "Such as `reboot` or `restart chronyd.service`."
                              type: string
                            causes:
                              description: "The paths that call for it."
                              items:
                                type: string
                              type: array
                          required:
                            - action
                            - causes
                          type: object
                        type: array
                      cause:
                        description: "Why it was made or has failed, where the rest does not say."
                        type: string
                      ended:
                        description: "When it did."
                        format: date-time
                        type: string
                      from:
                        description: "The rendered config before it."
                        type: string
                      outcome:
                        description: "How it ended."
                        enum:
                          - InProgress
                          - Succeeded
                          - Failed
                          - RolledBack
                          - Withdrawn
                          - Undone
                          - Superseded
                        type: string
                      paths:
                        description: "The paths, units, users and fields of the OS that differ."
                        items:
                          type: string
                        type: array
                      time:
                        description: "When it began."
                        format: date-time
                        type: string
                      to:
                        description: "The rendered config after it."
                        type: string
                      type:
                        description: "What it is."
                        enum:
                          - Update
                          - Undo
                          - Rollback
                          - DriftRepair
                          - Adoption
                        type: string
                      versions:
                        description: "The versions that it brings: of packages, of Kubernetes and of the OS image."
                        items:
                          type: string
                        type: array
                    type: object
                  type: array
              type: object
          required:
            - spec
          title: NodeHistory
          type: object
      served: true
      storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: machines.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: Machine
    plural: machines
    singular: machine
  scope: Namespaced
  versions:
    - additionalPrinterColumns:
        - jsonPath: ".status.phase"
          name: Phase
          type: string
        - jsonPath: ".metadata.labels['machine\\.openshift\\.io/instance-type']"
          name: Type
          type: string
        - jsonPath: ".metadata.labels['machine\\.openshift\\.io/region']"
          name: Region
          type: string
        - jsonPath: ".metadata.labels['machine\\.openshift\\.io/zone']"
          name: Zone
          type: string
        - jsonPath: ".metadata.creationTimestamp"
          name: Age
          type: date
        - jsonPath: ".status.nodeRef.name"
          name: Node
          priority: 1
          type: string
        - jsonPath: ".spec.providerID"
          name: ProviderID
          priority: 1
          type: string
        - jsonPath: ".metadata.annotations['machine\\.openshift\\.io/instance-state']"
          name: State
          priority: 1
          type: string
      name: v1beta1
      schema:
        openAPIV3Schema:
          description: "One instance in a cloud, and the Node that it becomes."
          properties:
            spec:
              description: "What to launch, and what to put on its Node."
              properties:
                lifecycleHooks:
                  description: "Holds that others have on the deletion."
                  properties:
                    preDrain:
                      description: "While there is one, the Node is not drained."
                      items:
                        description: "One hold on a deletion."
                        properties:
                          name:
                            description: "What it is for, in the form of a label's key."
                            maxLength: 256
                            minLength: 3
                            pattern: "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"
                            type: string
                          owner:
                            description: "Who removes it."
                            maxLength: 512
                            minLength: 3
                            type: string
                        required:
                          - name
                          - owner
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                        - name
                      x-kubernetes-list-type: map
                    preTerminate:
                      description: "While there is one, the instance is not terminated."
                      items:
                        description: "One hold on a deletion."
                        properties:
                          name:
                            description: "What it is for, in the form of a label's key."
                            maxLength: 256
                            minLength: 3
                            pattern: "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"
                            type: string
                          owner:
                            description: "Who removes it."
                            maxLength: 512
                            minLength: 3
                            type: string
                        required:
                          - name
                          - owner
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                        - name
                      x-kubernetes-list-type: map
                  type: object
                metadata:
                  description: "Labels and annotations for the Node."
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: "Annotations for the object."
                      type: object
                    generateName:
                      description: "Not used."
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      description: "Labels for the object."
                      type: object
                    name:
                      description: "Not used."
                      type: string
                    namespace:
                      description: "Not used."
                      type: string
                    ownerReferences:
                      description: "Not used."
                      items:
                        description: "OwnerReference contains enough information to let you identify an owning object. An owning object must be in the same namespace as the dependent, or be cluster-scoped, so there is no namespace field."
                        properties:
                          apiVersion:
                            description: "API version of the referent."
                            type: string
                          blockOwnerDeletion:
                            description: "If true, AND if the owner has the \"foregroundDeletion\" finalizer, then the owner cannot be deleted from the key-value store until this reference is removed. See https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs \"delete\" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned."
                            type: boolean
                          controller:
                            description: "If true, this reference points to the managing controller."
                            type: boolean
                          kind:
                            description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                            type: string
                          name:
                            description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                            type: string
                          uid:
                            description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                            type: string
                        required:
                          - apiVersion
                          - kind
                          - name
                          - uid
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                        - uid
                      x-kubernetes-list-type: map
                  type: object
                providerID:
                  description: "What names the instance, here and on its Node. The provider sets it."
                  type: string
                providerSpec:
                  description: "The instance, in the terms of its provider."
                  properties:
                    value:
                      description: "An object whose `kind` names the provider. Null if it is absent."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                taints:
                  description: "Taints for the Node."
                  items:
                    description: "The node this Taint is attached to has the \"effect\" on any pod that does not tolerate the Taint."
                    properties:
                      effect:
                        description: "Required. The effect of the taint on pods that do not tolerate the taint. Valid effects are NoSchedule, PreferNoSchedule and NoExecute."
                        type: string
                      key:
                        description: "Required. The taint key to be applied to a node."
                        type: string
                      timeAdded:
                        description: "TimeAdded represents the time at which the taint was added."
                        format: date-time
                        type: string
                      value:
                        description: "The taint value corresponding to the taint key."
                        type: string
                    required:
                      - effect
                      - key
                    type: object
                  type: array
              type: object
            status:
              description: "How far a Machine has come."
              properties:
                addresses:
                  description: "The names and addresses of the instance."
                  items:
                    description: "NodeAddress contains information for the node's address."
                    properties:
                      address:
                        description: "The node address."
                        type: string
                      type:
                        description: "Node address type, one of Hostname, ExternalIP or InternalIP."
                        type: string
                    required:
                      - address
                      - type
                    type: object
                  type: array
                conditions:
                  description: "What holds, what is awaited, and since when."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status or the reason last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      severity:
                        description: "`Error`, `Warning` or `Info`, if the status is `False`."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    required:
                      - lastTransitionTime
                      - status
                      - type
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                    - type
                  x-kubernetes-list-type: map
                errorMessage:
                  description: "Why it is `Failed`, for people."
                  type: string
                errorReason:
                  description: "Why it is `Failed`, as one word for programs."
                  type: string
                lastOperation:
                  description: "Not used."
                  properties:
                    description:
                      description: "What was done."
                      type: string
                    lastUpdated:
                      description: When.
                      format: date-time
                      type: string
                    state:
                      description: "How it went."
                      type: string
                    type:
                      description: "Its kind."
                      type: string
                  type: object
                lastUpdated:
                  description: "When the phase or the Node last changed."
                  format: date-time
                  type: string
                nodeRef:
                  description: "The Node, once it has joined."
                  properties:
                    apiVersion:
                      description: "API version of the referent."
                      type: string
                    fieldPath:
                      description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                      type: string
                    kind:
                      description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                      type: string
                    name:
                      description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                      type: string
                    namespace:
                      description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                      type: string
                    resourceVersion:
                      description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                      type: string
                    uid:
                      description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                      type: string
                  type: object
                phase:
                  description: "`Provisioning`, `Provisioned`, `Running`, `Failed` or `Deleting`."
                  type: string
                providerStatus:
                  description: "The instance, in the terms of its provider. Null if it is absent."
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              type: object
          title: Machine
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: machinesets.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: MachineSet
    plural: machinesets
    singular: machineset
  scope: Namespaced
  versions:
    - additionalPrinterColumns:
        - jsonPath: ".spec.replicas"
          name: Desired
          type: integer
        - jsonPath: ".status.replicas"
          name: Current
          type: integer
        - jsonPath: ".status.readyReplicas"
          name: Ready
          type: integer
        - jsonPath: ".status.availableReplicas"
          name: Available
          type: string
        - jsonPath: ".metadata.creationTimestamp"
          name: Age
          type: date
      name: v1beta1
      schema:
        openAPIV3Schema:
          description: "A number of Machines made from one template."
          properties:
            spec:
              description: "How many Machines, and of what sort."
              properties:
                deletePolicy:
                  description: "Which Machines go when there are too many."
                  enum:
                    - Random
                    - Newest
                    - Oldest
                  type: string
                minReadySeconds:
                  description: "How long a Node must have been Ready for its Machine to count as available."
                  format: int32
                  type: integer
                replicas:
                  default: 1
                  description: "How many Machines there are to be. One if it is absent."
                  format: int32
                  type: integer
                selector:
                  description: "The Machines of this set. It must match the labels of the template."
                  properties:
                    matchExpressions:
                      description: "matchExpressions is a list of label selector requirements. The requirements are ANDed."
                      items:
                        description: "A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values."
                        properties:
                          key:
                            description: "key is the label key that the selector applies to."
                            type: string
                          operator:
                            description: "operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist."
                            type: string
                          values:
                            description: "values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch."
                            items:
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: "matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is \"key\", the operator is \"In\", and the values array contains only \"value\". The requirements are ANDed."
                      type: object
                  type: object
                template:
                  description: "What new Machines are made from."
                  properties:
                    metadata:
                      description: "Labels and annotations for each Machine."
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          description: "Annotations for the object."
                          type: object
                        generateName:
                          description: "Not used."
                          type: string
                        labels:
                          additionalProperties:
                            type: string
                          description: "Labels for the object."
                          type: object
                        name:
                          description: "Not used."
                          type: string
                        namespace:
                          description: "Not used."
                          type: string
                        ownerReferences:
                          description: "Not used."
                          items:
                            description: "OwnerReference contains enough information to let you identify an owning object. An owning object must be in the same namespace as the dependent, or be cluster-scoped, so there is no namespace field."
                            properties:
                              apiVersion:
                                description: "API version of the referent."
                                type: string
                              blockOwnerDeletion:
                                description: "If true, AND if the owner has the \"foregroundDeletion\" finalizer, then the owner cannot be deleted from the key-value store until this reference is removed. See https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs \"delete\" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned."
                                type: boolean
                              controller:
                                description: "If true, this reference points to the managing controller."
                                type: boolean
                              kind:
                                description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                                type: string
                              name:
                                description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                                type: string
                              uid:
                                description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                                type: string
                            required:
                              - apiVersion
                              - kind
                              - name
                              - uid
                            type: object
                          type: array
                          x-kubernetes-list-map-keys:
                            - uid
                          x-kubernetes-list-type: map
                      type: object
                    spec:
                      description: "The spec of each Machine."
                      properties:
                        lifecycleHooks:
                          description: "Holds that others have on the deletion."
                          properties:
                            preDrain:
                              description: "While there is one, the Node is not drained."
                              items:
                                description: "One hold on a deletion."
                                properties:
                                  name:
                                    description: "What it is for, in the form of a label's key."
                                    maxLength: 256
                                    minLength: 3
                                    pattern: "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"
                                    type: string
                                  owner:
                                    description: "Who removes it."
                                    maxLength: 512
                                    minLength: 3
                                    type: string
                                required:
                                  - name
                                  - owner
                                type: object
                              type: array
                              x-kubernetes-list-map-keys:
                                - name
                              x-kubernetes-list-type: map
                            preTerminate:
                              description: "While there is one, the instance is not terminated."
                              items:
                                description: "One hold on a deletion."
                                properties:
                                  name:
                                    description: "What it is for, in the form of a label's key."
                                    maxLength: 256
                                    minLength: 3
                                    pattern: "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"
                                    type: string
                                  owner:
                                    description: "Who removes it."
                                    maxLength: 512
                                    minLength: 3
                                    type: string
                                required:
                                  - name
                                  - owner
                                type: object
                              type: array
                              x-kubernetes-list-map-keys:
                                - name
                              x-kubernetes-list-type: map
                          type: object
                        metadata:
                          description: "Labels and annotations for the Node."
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: "Annotations for the object."
                              type: object
                            generateName:
                              description: "Not used."
                              type: string
                            labels:
                              additionalProperties:
                                type: string
                              description: "Labels for the object."
                              type: object
                            name:
                              description: "Not used."
                              type: string
                            namespace:
                              description: "Not used."
                              type: string
                            ownerReferences:
                              description: "Not used."
                              items:
                                description: "OwnerReference contains enough information to let you identify an owning object. An owning object must be in the same namespace as the dependent, or be cluster-scoped, so there is no namespace field."
                                properties:
                                  apiVersion:
                                    description: "API version of the referent."
                                    type: string
                                  blockOwnerDeletion:
                                    description: "If true, AND if the owner has the \"foregroundDeletion\" finalizer, then the owner cannot be deleted from the key-value store until this reference is removed. See https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs \"delete\" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned."
                                    type: boolean
                                  controller:
                                    description: "If true, this reference points to the managing controller."
                                    type: boolean
                                  kind:
                                    description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                                    type: string
                                  name:
                                    description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                                    type: string
                                  uid:
                                    description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                                    type: string
                                required:
                                  - apiVersion
                                  - kind
                                  - name
                                  - uid
                                type: object
                              type: array
                              x-kubernetes-list-map-keys:
                                - uid
                              x-kubernetes-list-type: map
                          type: object
                        providerID:
                          description: "What names the instance, here and on its Node. The provider sets it."
                          type: string
                        providerSpec:
                          description: "The instance, in the terms of its provider."
                          properties:
                            value:
                              description: "An object whose `kind` names the provider. Null if it is absent."
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        taints:
                          description: "Taints for the Node."
                          items:
                            description: "The node this Taint is attached to has the \"effect\" on any pod that does not tolerate the Taint."
                            properties:
                              effect:
                                description: "Required. The effect of the taint on pods that do not tolerate the taint. Valid effects are NoSchedule, PreferNoSchedule and NoExecute."
                                type: string
                              key:
                                description: "Required. The taint key to be applied to a node."
                                type: string
                              timeAdded:
                                description: "TimeAdded represents the time at which the taint was added."
                                format: date-time
                                type: string
                              value:
                                description: "The taint value corresponding to the taint key."
                                type: string
                            required:
                              - effect
                              - key
                            type: object
                          type: array
                      type: object
                  type: object
              type: object
            status:
              description: "How many Machines there are, and how far they have come."
              properties:
                availableReplicas:
                  description: "Those whose Node has been Ready for `minReadySeconds`."
                  format: int32
                  type: integer
                conditions:
                  description: "What holds, what is awaited, and since when."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status or the reason last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      severity:
                        description: "`Error`, `Warning` or `Info`, if the status is `False`."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    required:
                      - lastTransitionTime
                      - status
                      - type
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                    - type
                  x-kubernetes-list-type: map
                errorMessage:
                  description: "What keeps the set from its size, for people."
                  type: string
                errorReason:
                  description: "What keeps the set from its size, as one word for programs."
                  type: string
                fullyLabeledReplicas:
                  description: "Those with every label of the template."
                  format: int32
                  type: integer
                labelSelector:
                  description: "The selector, as text. Older CRDs of OpenShift do not store it."
                  type: string
                observedGeneration:
                  description: "The generation of the spec that this status describes."
                  format: int64
                  type: integer
                readyReplicas:
                  description: "Those whose Node is Ready."
                  format: int32
                  type: integer
                replicas:
                  description: "Machines that are not being deleted."
                  format: int32
                  type: integer
              type: object
          title: MachineSet
          type: object
      served: true
      storage: true
      subresources:
        scale:
          labelSelectorPath: ".status.labelSelector"
          specReplicasPath: ".spec.replicas"
          statusReplicasPath: ".status.replicas"
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: machinehealthchecks.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: MachineHealthCheck
    plural: machinehealthchecks
    shortNames:
      - mhc
      - mhcs
    singular: machinehealthcheck
  scope: Namespaced
  versions:
    - additionalPrinterColumns:
        - jsonPath: ".spec.maxUnhealthy"
          name: MaxUnhealthy
          type: string
        - jsonPath: ".status.expectedMachines"
          name: ExpectedMachines
          type: integer
        - jsonPath: ".status.currentHealthy"
          name: CurrentHealthy
          type: integer
      name: v1beta1
      schema:
        openAPIV3Schema:
          description: "Replaces Machines that are broken."
          properties:
            spec:
              description: "Which Machines to watch, and what counts as broken."
              properties:
                maxUnhealthy:
                  default: "100%"
                  description: |-
                    The check halts while more Machines than this, or this percentage, are unhealthy. At 100% it
                    halts while more than one, and over a third, are unready on running instances.
                  pattern: "^((100|[0-9]{1,2})%|[0-9]+)$"
                  x-kubernetes-int-or-string: true
                nodeStartupTimeout:
                  default: "10m"
                  description: "How long a Machine may be without a Node. `0` means for ever."
                  pattern: "^0|([0-9]+(\\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$"
                  type: string
                remediationTemplate:
                  description: "A template for a request to another controller, made in the place of a deletion."
                  properties:
                    apiVersion:
                      description: "API version of the referent."
                      type: string
                    fieldPath:
                      description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                      type: string
                    kind:
                      description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                      type: string
                    name:
                      description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                      type: string
                    namespace:
                      description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                      type: string
                    resourceVersion:
                      description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                      type: string
                    uid:
                      description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                      type: string
                  type: object
                selector:
                  description: "The Machines to watch. An empty selector selects all in the namespace."
                  properties:
                    matchExpressions:
                      description: "matchExpressions is a list of label selector requirements. The requirements are ANDed."
                      items:
                        description: "A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values."
                        properties:
                          key:
                            description: "key is the label key that the selector applies to."
                            type: string
                          operator:
                            description: "operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist."
                            type: string
                          values:
                            description: "values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch."
                            items:
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: "matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is \"key\", the operator is \"In\", and the values array contains only \"value\". The requirements are ANDed."
                      type: object
                  type: object
                unhealthyConditions:
                  description: "A Machine is broken once its Node has met any of these."
                  items:
                    description: "A condition of a Node that means it is broken."
                    properties:
                      status:
                        description: "Its status, such as `Unknown`."
                        minLength: 1
                        type: string
                      timeout:
                        description: "How long it must have held, such as `300s`. Five minutes if it is absent."
                        pattern: "^([0-9]+(\\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$"
                        type: string
                      type:
                        description: "The condition's type, such as `Ready`."
                        minLength: 1
                        type: string
                    type: object
                  minItems: 1
                  type: array
              type: object
            status:
              description: "What the check found."
              properties:
                conditions:
                  description: "What holds, what is awaited, and since when."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status or the reason last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      severity:
                        description: "`Error`, `Warning` or `Info`, if the status is `False`."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    required:
                      - lastTransitionTime
                      - status
                      - type
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                    - type
                  x-kubernetes-list-type: map
                currentHealthy:
                  description: "Those that are healthy."
                  format: int64
                  minimum: 0
                  type: integer
                expectedMachines:
                  description: "Machines that it watches."
                  format: int64
                  minimum: 0
                  type: integer
                remediationsAllowed:
                  description: "How many more may become unhealthy before it stops acting."
                  format: int32
                  minimum: 0
                  type: integer
              type: object
          title: MachineHealthCheck
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: machineconfigurations.operator.openshift.io
spec:
  group: operator.openshift.io
  names:
    kind: MachineConfiguration
    plural: machineconfigurations
    singular: machineconfiguration
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "Cluster-wide settings for updating machines. The one that counts is named `cluster`."
          properties:
            spec:
              description: "Settings for updating machines. Only nodeDisruptionPolicy and managedBootImages are acted on."
              properties:
                logLevel:
                  enum:
                    - ""
                    - Normal
                    - Debug
                    - Trace
                    - TraceAll
                  type: string
                managementState:
                  pattern: "^(Managed|Unmanaged|Force|Removed)$"
                  type: string
                nodeDisruptionPolicy:
                  description: "What to do after which change. A change that has no policy takes a reboot."
                  properties:
                    files:
                      description: "For files, by their path or one above it."
                      items:
                        properties:
                          actions:
                            description: "What to do, in order."
                            items:
                              properties:
                                reload:
                                  properties:
                                    serviceName:
                                      maxLength: 255
                                      pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                      type: string
                                  required:
                                    - serviceName
                                  type: object
                                restart:
                                  properties:
                                    serviceName:
                                      maxLength: 255
                                      pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                      type: string
                                  required:
                                    - serviceName
                                  type: object
                                type:
                                  enum:
                                    - None
                                    - Reload
                                    - Restart
                                    - DaemonReload
                                    - Drain
                                    - Reboot
                                  type: string
                              required:
                                - type
                              type: object
                              x-kubernetes-validations:
                                - message: "give reload.serviceName with the type Reload, and with no other"
                                  rule: "has(self.reload) == (self.type == 'Reload')"
                                - message: "give restart.serviceName with the type Restart, and with no other"
                                  rule: "has(self.restart) == (self.type == 'Restart')"
                            maxItems: 10
                            type: array
                            x-kubernetes-validations:
                              - message: "Reboot and None cannot be combined with another action"
                                rule: "size(self) < 2 || self.all(it, it.type != 'Reboot' && it.type != 'None')"
                          path:
                            type: string
                        required:
                          - actions
                          - path
                        type: object
                      maxItems: 50
                      type: array
                      x-kubernetes-list-map-keys:
                        - path
                      x-kubernetes-list-type: map
                    sshkey:
                      description: "For SSH keys and passwords."
                      properties:
                        actions:
                          description: "What to do, in order."
                          items:
                            properties:
                              reload:
                                properties:
                                  serviceName:
                                    maxLength: 255
                                    pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                    type: string
                                required:
                                  - serviceName
                                type: object
                              restart:
                                properties:
                                  serviceName:
                                    maxLength: 255
                                    pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                    type: string
                                required:
                                  - serviceName
                                type: object
                              type:
                                enum:
                                  - None
                                  - Reload
                                  - Restart
                                  - DaemonReload
                                  - Drain
                                  - Reboot
                                type: string
                            required:
                              - type
                            type: object
                            x-kubernetes-validations:
                              - message: "give reload.serviceName with the type Reload, and with no other"
                                rule: "has(self.reload) == (self.type == 'Reload')"
                              - message: "give restart.serviceName with the type Restart, and with no other"
                                rule: "has(self.restart) == (self.type == 'Restart')"
                          maxItems: 10
                          type: array
                          x-kubernetes-validations:
                            - message: "Reboot and None cannot be combined with another action"
                              rule: "size(self) < 2 || self.all(it, it.type != 'Reboot' && it.type != 'None')"
                      required:
                        - actions
                      type: object
                    units:
                      description: "For systemd units, by name."
                      items:
                        properties:
                          actions:
                            description: "What to do, in order."
                            items:
                              properties:
                                reload:
                                  properties:
                                    serviceName:
                                      maxLength: 255
                                      pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                      type: string
                                  required:
                                    - serviceName
                                  type: object
                                restart:
                                  properties:
                                    serviceName:
                                      maxLength: 255
                                      pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                      type: string
                                  required:
                                    - serviceName
                                  type: object
                                type:
                                  enum:
                                    - None
                                    - Reload
                                    - Restart
                                    - DaemonReload
                                    - Drain
                                    - Reboot
                                  type: string
                              required:
                                - type
                              type: object
                              x-kubernetes-validations:
                                - message: "give reload.serviceName with the type Reload, and with no other"
                                  rule: "has(self.reload) == (self.type == 'Reload')"
                                - message: "give restart.serviceName with the type Restart, and with no other"
                                  rule: "has(self.restart) == (self.type == 'Restart')"
                            maxItems: 10
                            type: array
                            x-kubernetes-validations:
                              - message: "Reboot and None cannot be combined with another action"
                                rule: "size(self) < 2 || self.all(it, it.type != 'Reboot' && it.type != 'None')"
                          name:
                            maxLength: 255
                            pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                            type: string
                        required:
                          - actions
                          - name
                        type: object
                      maxItems: 50
                      type: array
                      x-kubernetes-list-map-keys:
                        - name
                      x-kubernetes-list-type: map
                  type: object
                operatorLogLevel:
                  enum:
                    - ""
                    - Normal
                    - Debug
                    - Trace
                    - TraceAll
                  type: string
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              description: "The settings that are in force."
              properties:
                conditions:
                  description: "What OpenShift's operator reports."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    type: object
                  type: array
                nodeDisruptionPolicyStatus:
                  description: "The node disruption policies."
                  properties:
                    clusterPolicies:
                      description: "The defaults, with the user's in the place of any for the same path or unit."
                      properties:
                        files:
                          description: "For files, by their path or one above it."
                          items:
                            properties:
                              actions:
                                description: "What to do, in order."
                                items:
                                  properties:
                                    reload:
                                      properties:
                                        serviceName:
                                          maxLength: 255
                                          pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                          type: string
                                      required:
                                        - serviceName
                                      type: object
                                    restart:
                                      properties:
                                        serviceName:
                                          maxLength: 255
                                          pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                          type: string
                                      required:
                                        - serviceName
                                      type: object
                                    type:
                                      enum:
                                        - None
                                        - Reload
                                        - Restart
                                        - DaemonReload
                                        - Drain
                                        - Reboot
                                        - Special
                                      type: string
                                  required:
                                    - type
                                  type: object
                                  x-kubernetes-validations:
                                    - message: "give reload.serviceName with the type Reload, and with no other"
                                      rule: "has(self.reload) == (self.type == 'Reload')"
                                    - message: "give restart.serviceName with the type Restart, and with no other"
                                      rule: "has(self.restart) == (self.type == 'Restart')"
                                maxItems: 10
                                type: array
                                x-kubernetes-validations:
                                  - message: "Reboot and None cannot be combined with another action"
                                    rule: "size(self) < 2 || self.all(it, it.type != 'Reboot' && it.type != 'None')"
                              path:
                                type: string
                            required:
                              - actions
                              - path
                            type: object
                          maxItems: 100
                          type: array
                          x-kubernetes-list-map-keys:
                            - path
                          x-kubernetes-list-type: map
                        sshkey:
                          description: "For SSH keys and passwords."
                          properties:
                            actions:
                              description: "What to do, in order."
                              items:
                                properties:
                                  reload:
                                    properties:
                                      serviceName:
                                        maxLength: 255
                                        pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                        type: string
                                    required:
                                      - serviceName
                                    type: object
                                  restart:
                                    properties:
                                      serviceName:
                                        maxLength: 255
                                        pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                        type: string
                                    required:
                                      - serviceName
                                    type: object
                                  type:
                                    enum:
                                      - None
                                      - Reload
                                      - Restart
                                      - DaemonReload
                                      - Drain
                                      - Reboot
                                      - Special
                                    type: string
                                required:
                                  - type
                                type: object
                                x-kubernetes-validations:
                                  - message: "give reload.serviceName with the type Reload, and with no other"
                                    rule: "has(self.reload) == (self.type == 'Reload')"
                                  - message: "give restart.serviceName with the type Restart, and with no other"
                                    rule: "has(self.restart) == (self.type == 'Restart')"
                              maxItems: 10
                              type: array
                              x-kubernetes-validations:
                                - message: "Reboot and None cannot be combined with another action"
                                  rule: "size(self) < 2 || self.all(it, it.type != 'Reboot' && it.type != 'None')"
                          required:
                            - actions
                          type: object
                        units:
                          description: "For systemd units, by name."
                          items:
                            properties:
                              actions:
                                description: "What to do, in order."
                                items:
                                  properties:
                                    reload:
                                      properties:
                                        serviceName:
                                          maxLength: 255
                                          pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                          type: string
                                      required:
                                        - serviceName
                                      type: object
                                    restart:
                                      properties:
                                        serviceName:
                                          maxLength: 255
                                          pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                          type: string
                                      required:
                                        - serviceName
                                      type: object
                                    type:
                                      enum:
                                        - None
                                        - Reload
                                        - Restart
                                        - DaemonReload
                                        - Drain
                                        - Reboot
                                        - Special
                                      type: string
                                  required:
                                    - type
                                  type: object
                                  x-kubernetes-validations:
                                    - message: "give reload.serviceName with the type Reload, and with no other"
                                      rule: "has(self.reload) == (self.type == 'Reload')"
                                    - message: "give restart.serviceName with the type Restart, and with no other"
                                      rule: "has(self.restart) == (self.type == 'Restart')"
                                maxItems: 10
                                type: array
                                x-kubernetes-validations:
                                  - message: "Reboot and None cannot be combined with another action"
                                    rule: "size(self) < 2 || self.all(it, it.type != 'Reboot' && it.type != 'None')"
                              name:
                                maxLength: 255
                                pattern: "^[a-zA-Z0-9:._\\\\-]+\\.(.+\\.)?(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$"
                                type: string
                            required:
                              - actions
                              - name
                            type: object
                          maxItems: 100
                          type: array
                          x-kubernetes-list-map-keys:
                            - name
                          x-kubernetes-list-type: map
                      type: object
                  type: object
                observedGeneration:
                  description: "The generation of the spec that this status describes."
                  format: int64
                  type: integer
              type: object
          required:
            - spec
          title: MachineConfiguration
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: controllerconfigs.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: ControllerConfig
    plural: controllerconfigs
    singular: controllerconfig
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "The cluster's settings, from which the base MachineConfigs are made."
          properties:
            spec:
              description: "What the machines need to know of their cluster."
              properties:
                additionalTrustBundle:
                  description: "Certificates that the machines trust beside their own, in PEM."
                  format: byte
                  nullable: true
                  type: string
                baseOSContainerImage:
                  description: "The release's operating system image."
                  type: string
                cloudProviderCAData:
                  description: "The CA of the cloud's API, in PEM."
                  format: byte
                  nullable: true
                  type: string
                cloudProviderConfig:
                  description: "The text of the cloud provider's config."
                  type: string
                clusterDNSIP:
                  description: "The address of the cluster's DNS service. Empty if the cluster has no Network."
                  type: string
                dns:
                  description: "A copy of the DNS."
                  nullable: true
                  type: object
                  x-kubernetes-embedded-resource: true
                  x-kubernetes-preserve-unknown-fields: true
                imageRegistryBundleData:
                  description: "The CAs of the cluster's own registry."
                  items:
                    description: "The CA of one registry."
                    properties:
                      data:
                        description: "The certificates, in PEM."
                        format: byte
                        type: string
                      file:
                        description: "The registry's host, with `..` in the place of the colon before a port."
                        type: string
                    required:
                      - data
                      - file
                    type: object
                  type: array
                imageRegistryBundleUserData:
                  description: "The CAs that the Image names."
                  items:
                    description: "The CA of one registry."
                    properties:
                      data:
                        description: "The certificates, in PEM."
                        format: byte
                        type: string
                      file:
                        description: "The registry's host, with `..` in the place of the colon before a port."
                        type: string
                    required:
                      - data
                      - file
                    type: object
                  type: array
                images:
                  additionalProperties:
                    type: string
                  description: "The release's images by their use, such as `infraImageKey` for the pods' sandbox."
                  type: object
                infra:
                  description: "A copy of the Infrastructure."
                  nullable: true
                  type: object
                  x-kubernetes-embedded-resource: true
                  x-kubernetes-preserve-unknown-fields: true
                ipFamilies:
                  description: "`IPv4`, `IPv6`, `DualStack` or `DualStackIPv6Primary`."
                  type: string
                kubeAPIServerServingCAData:
                  description: "The CA of the kubelet's clients, in PEM."
                  format: byte
                  type: string
                network:
                  description: "A change of the network that is under way."
                  nullable: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                networkType:
                  description: "The network plugin."
                  type: string
                platform:
                  description: "The platform's type, in lower case."
                  type: string
                proxy:
                  description: "The proxy in effect."
                  nullable: true
                  properties:
                    httpProxy:
                      description: "The proxy for HTTP requests, as a URL. It may hold a password."
                      type: string
                    httpsProxy:
                      description: "The proxy for HTTPS requests, as a URL. It may hold a password."
                      type: string
                    noProxy:
                      description: "Hosts, domains and CIDRs that are reached directly, with commas between; or `*`."
                      type: string
                  type: object
                pullSecret:
                  description: "The Secret with the credentials for registries."
                  properties:
                    apiVersion:
                      description: "API version of the referent."
                      type: string
                    fieldPath:
                      description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                      type: string
                    kind:
                      description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                      type: string
                    name:
                      description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                      type: string
                    namespace:
                      description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                      type: string
                    resourceVersion:
                      description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                      type: string
                    uid:
                      description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                      type: string
                  type: object
                releaseImage:
                  description: "The release's image."
                  type: string
                rootCAData:
                  description: "The CA of the config server, in PEM."
                  format: byte
                  type: string
              required:
                - baseOSContainerImage
                - cloudProviderConfig
                - clusterDNSIP
                - images
                - ipFamilies
                - kubeAPIServerServingCAData
                - releaseImage
                - rootCAData
                - additionalTrustBundle
                - cloudProviderCAData
                - dns
                - infra
                - network
                - proxy
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              description: "Whether the base configs were made."
              properties:
                conditions:
                  description: "`TemplateControllerRunning`, `TemplateControllerCompleted` and `TemplateControllerFailing`."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    type: object
                  type: array
                controllerCertificates:
                  description: "The certificates in the spec."
                  items:
                    description: "One certificate in the spec."
                    properties:
                      bundleFile:
                        description: "The bundle that holds it."
                        type: string
                      notAfter:
                        description: "The end of its validity."
                        format: date-time
                        type: string
                      notBefore:
                        description: "The start of its validity."
                        format: date-time
                        type: string
                      signer:
                        description: "Its issuer."
                        type: string
                      subject:
                        description: "Its subject."
                        type: string
                    required:
                      - bundleFile
                      - signer
                      - subject
                    type: object
                  type: array
                observedGeneration:
                  description: "The generation of the spec that this status describes."
                  format: int64
                  type: integer
              type: object
          required:
            - spec
          title: ControllerConfig
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: apiservers.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: APIServer
    plural: apiservers
    singular: apiserver
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "The API server's settings."
          properties:
            spec:
              description: "The API server's settings."
              properties:
                tlsSecurityProfile:
                  description: "The TLS versions and ciphers of servers. Unset means `Intermediate`."
                  properties:
                    custom:
                      description: "The settings of the type `Custom`."
                      properties:
                        ciphers:
                          description: "The ciphers, by their OpenSSL names."
                          items:
                            type: string
                          type: array
                        minTLSVersion:
                          description: "From `VersionTLS10` to `VersionTLS13`."
                          enum:
                            - VersionTLS10
                            - VersionTLS11
                            - VersionTLS12
                            - VersionTLS13
                          type: string
                      type: object
                    intermediate:
                      description: "Goes with the type `Intermediate`, and holds nothing."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    modern:
                      description: "Goes with the type `Modern`, and holds nothing."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    old:
                      description: "Goes with the type `Old`, and holds nothing."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      description: "`Old`, `Intermediate`, `Modern` or `Custom`."
                      enum:
                        - Old
                        - Intermediate
                        - Modern
                        - Custom
                      type: string
                  type: object
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              description: "A part of an object that millwright keeps and does not read."
              type: object
              x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
          title: APIServer
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: dnses.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: DNS
    plural: dnses
    singular: dns
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "The cluster's domain and its zones."
          properties:
            spec:
              description: "The cluster's domain."
              properties:
                baseDomain:
                  description: "The domain that the cluster's names end in."
                  type: string
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              description: "A part of an object that millwright keeps and does not read."
              type: object
              x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
          title: DNS
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: featuregates.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: FeatureGate
    plural: featuregates
    singular: featuregate
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "Which optional features are on."
          properties:
            spec:
              description: "The features that the administrator asks for."
              properties:
                customNoUpgrade:
                  description: "The features of the set `CustomNoUpgrade`."
                  properties:
                    disabled:
                      description: "Those to turn off."
                      items:
                        type: string
                      type: array
                    enabled:
                      description: "Those to turn on."
                      items:
                        type: string
                      type: array
                  type: object
                featureSet:
                  description: "A named set. Empty is the default one."
                  enum:
                    - CustomNoUpgrade
                    - DevPreviewNoUpgrade
                    - TechPreviewNoUpgrade
                    - ""
                  type: string
              type: object
            status:
              description: "The features in effect."
              properties:
                featureGates:
                  description: "One entry for each release that the cluster knows."
                  items:
                    description: "The features of one release."
                    properties:
                      disabled:
                        description: "Those that are off."
                        items:
                          description: "A reference to a cluster-scoped object."
                          properties:
                            name:
                              description: "The object's name."
                              type: string
                          required:
                            - name
                          type: object
                        type: array
                      enabled:
                        description: "Those that are on."
                        items:
                          description: "A reference to a cluster-scoped object."
                          properties:
                            name:
                              description: "The object's name."
                              type: string
                          required:
                            - name
                          type: object
                        type: array
                      version:
                        description: "The release."
                        type: string
                    required:
                      - version
                    type: object
                  type: array
              type: object
              x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
          title: FeatureGate
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: images.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: Image
    plural: images
    singular: image
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "The rules for pulling images."
          properties:
            spec:
              description: "The rules for pulling images."
              properties:
                additionalTrustedCA:
                  description: "A ConfigMap in `openshift-config` with each registry's CA under the registry's name."
                  properties:
                    name:
                      description: "The object's name."
                      type: string
                  required:
                    - name
                  type: object
                registrySources:
                  description: "Which registries the container runtime may use."
                  properties:
                    allowedRegistries:
                      description: "The only ones that may be used."
                      items:
                        type: string
                      type: array
                    blockedRegistries:
                      description: "Those that may not be used."
                      items:
                        type: string
                      type: array
                    containerRuntimeSearchRegistries:
                      description: "Those that are tried for a name with no registry."
                      items:
                        type: string
                      type: array
                    insecureRegistries:
                      description: "Those with no valid certificate, or with HTTP alone."
                      items:
                        type: string
                      type: array
                  type: object
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              description: "A part of an object that millwright keeps and does not read."
              type: object
              x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
          title: Image
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: infrastructures.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: Infrastructure
    plural: infrastructures
    singular: infrastructure
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "The platform that the cluster runs on. The one that counts is named `cluster`."
          properties:
            spec:
              description: "What the administrator says of the platform."
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              description: "What the installer found of the platform."
              properties:
                apiServerInternalURI:
                  description: "The API server's URL for the cluster's own machines."
                  type: string
                controlPlaneTopology:
                  description: "`HighlyAvailable`, `SingleReplica` or `External`."
                  enum:
                    - HighlyAvailable
                    - SingleReplica
                    - External
                  type: string
                infrastructureName:
                  description: "The cluster's name among the cloud's resources."
                  type: string
                platform:
                  description: "The older place of `platformStatus.type`."
                  enum:
                    - ""
                    - AWS
                    - Azure
                    - BareMetal
                    - GCP
                    - Libvirt
                    - OpenStack
                    - None
                    - VSphere
                    - oVirt
                    - IBMCloud
                    - KubeVirt
                    - EquinixMetal
                    - PowerVS
                    - AlibabaCloud
                    - Nutanix
                    - External
                  type: string
                platformStatus:
                  description: "Which platform it is, and where on it."
                  properties:
                    aws:
                      description: "The details of AWS."
                      properties:
                        region:
                          description: "The region of new resources."
                          type: string
                        resourceTags:
                          description: "Tags for every resource of the cluster."
                          items:
                            description: "A tag for every resource of the cluster."
                            properties:
                              key:
                                description: "Its key."
                                type: string
                              value:
                                description: "Its value."
                                type: string
                            required:
                              - key
                              - value
                            type: object
                          type: array
                        serviceEndpoints:
                          description: "Endpoints that replace AWS's own."
                          items:
                            description: "An endpoint that replaces AWS's own."
                            properties:
                              name:
                                description: "The service, such as `ec2`."
                                type: string
                              url:
                                description: "Its URL."
                                type: string
                            type: object
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      description: "Such as `AWS`, `BareMetal` or `None`."
                      enum:
                        - ""
                        - AWS
                        - Azure
                        - BareMetal
                        - GCP
                        - Libvirt
                        - OpenStack
                        - None
                        - VSphere
                        - oVirt
                        - IBMCloud
                        - KubeVirt
                        - EquinixMetal
                        - PowerVS
                        - AlibabaCloud
                        - Nutanix
                        - External
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              type: object
              x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
          title: Infrastructure
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: networks.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: Network
    plural: networks
    singular: network
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "The networks of pods and Services."
          properties:
            spec:
              description: "The networks that the administrator asks for."
              properties:
                clusterNetwork:
                  description: "The pods' networks."
                  items:
                    description: "One network of pods."
                    properties:
                      cidr:
                        description: "Its addresses."
                        type: string
                      hostPrefix:
                        description: "The prefix length of each node's share."
                        format: int32
                        minimum: 0
                        type: integer
                    type: object
                  type: array
                networkType:
                  description: "The network plugin."
                  type: string
                serviceNetwork:
                  description: "The Services' networks, as CIDRs. The first holds the address of the DNS service."
                  items:
                    type: string
                  type: array
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              description: "The networks in effect."
              properties:
                clusterNetwork:
                  description: "The pods' networks."
                  items:
                    description: "One network of pods."
                    properties:
                      cidr:
                        description: "Its addresses."
                        type: string
                      hostPrefix:
                        description: "The prefix length of each node's share."
                        format: int32
                        minimum: 0
                        type: integer
                    type: object
                  type: array
                networkType:
                  description: "The network plugin."
                  type: string
                serviceNetwork:
                  description: "The Services' networks, as CIDRs. The first holds the address of the DNS service."
                  items:
                    type: string
                  type: array
              type: object
              x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
          title: Network
          type: object
      served: true
      storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: nodes.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: Node
    plural: nodes
    singular: node
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "Settings for all nodes."
          properties:
            spec:
              description: "Settings for all nodes."
              properties:
                cgroupMode:
                  description: "`v1` or `v2`. Empty leaves it to the operating system."
                  enum:
                    - v1
                    - v2
                    - ""
                  type: string
                workerLatencyProfile:
                  description: "How often workers report, and so how soon a silent one is noticed."
                  enum:
                    - Default
                    - MediumUpdateAverageReaction
                    - LowUpdateSlowReaction
                  type: string
              type: object
            status:
              description: "A part of an object that millwright keeps and does not read."
              type: object
              x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
          title: Node
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: proxies.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: Proxy
    plural: proxies
    singular: proxy
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "The proxy of the cluster's machines."
          properties:
            spec:
              description: "The proxy that the administrator asks for."
              properties:
                httpProxy:
                  description: "The proxy for HTTP requests, as a URL. It may hold a password."
                  type: string
                httpsProxy:
                  description: "The proxy for HTTPS requests, as a URL. It may hold a password."
                  type: string
                noProxy:
                  description: "Hosts, domains and CIDRs that are reached directly, with commas between; or `*`."
                  type: string
                readinessEndpoints:
                  description: "URLs with which the network operator tries the proxy."
                  items:
                    type: string
                  type: array
                trustedCA:
                  description: "A ConfigMap in `openshift-config` whose key `ca-bundle.crt` the machines are to trust."
                  properties:
                    name:
                      description: "The object's name."
                      type: string
                  required:
                    - name
                  type: object
              type: object
            status:
              description: "The proxy in effect, with the cluster's own addresses in `noProxy`."
              properties:
                httpProxy:
                  description: "The proxy for HTTP requests, as a URL. It may hold a password."
                  type: string
                httpsProxy:
                  description: "The proxy for HTTPS requests, as a URL. It may hold a password."
                  type: string
                noProxy:
                  description: "Hosts, domains and CIDRs that are reached directly, with commas between; or `*`."
                  type: string
              type: object
          required:
            - spec
          title: Proxy
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: nodeconfigs.millwright.dev
spec:
  group: millwright.dev
  names:
    kind: NodeConfig
    plural: nodeconfigs
    singular: nodeconfig
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: ".spec.pools"
          name: Pools
          type: string
        - jsonPath: ".status.conditions[0].type"
          name: Status
          type: string
        - jsonPath: ".status.conditions[0].reason"
          name: Reason
          type: string
        - jsonPath: ".metadata.creationTimestamp"
          name: Age
          type: date
      name: v1alpha1
      schema:
        openAPIV3Schema:
          description: "Files, units, users, packages and kernel arguments for the nodes of some pools."
          properties:
            spec:
              description: "What the pools' nodes get."
              properties:
                files:
                  description: "The files to write."
                  items:
                    description: "A regular file. It has either `contents` or `contentsFrom`."
                    properties:
                      contents:
                        description: "Its text."
                        type: string
                      contentsFrom:
                        description: "The ConfigMap or the Secret that has its contents."
                        properties:
                          configMapKeyRef:
                            description: "A key of a ConfigMap."
                            properties:
                              key:
                                description: "The key."
                                type: string
                              name:
                                description: "The object's name, in the namespace millwright-config."
                                maxLength: 253
                                pattern: "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
                                type: string
                            required:
                              - key
                              - name
                            type: object
                          secretKeyRef:
                            description: "A key of a Secret. The pools' nodes may then read all of that Secret."
                            properties:
                              key:
                                description: "The key."
                                type: string
                              name:
                                description: "The object's name, in the namespace millwright-config."
                                maxLength: 253
                                pattern: "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
                                type: string
                            required:
                              - key
                              - name
                            type: object
                        type: object
                      group:
                        description: "The name of its group. The default is root."
                        type: string
                      mode:
                        description: "Its permissions, in octal with a leading zero. The default is 0644, or 0600 for a Secret's."
                        format: uint16
                        maximum: 65535
                        minimum: 0
                        type: integer
                      onChange:
                        description: "What a change of it needs. The default is the cluster's policy for the path, or else a reboot."
                        properties:
                          action:
                            description: "None, Reload, Restart or Reboot. Only a reboot drains the node."
                            enum:
                              - None
                              - Reload
                              - Restart
                              - Reboot
                            type: string
                          unit:
                            description: "The unit to reload or restart. For a unit, the default is that unit."
                            type: string
                        required:
                          - action
                        type: object
                      owner:
                        description: "The name of the user that owns it. The default is root."
                        type: string
                      path:
                        description: "Its absolute path."
                        type: string
                      template:
                        description: |-
                          Whether each node fills in its own node.name, node.addresses.TYPE, node.labels.KEY and
                          node.annotations.KEY, where these stand in double braces.
                        type: boolean
                    required:
                      - path
                    type: object
                  maxItems: 1000
                  type: array
                kernelArguments:
                  description: "Arguments to add to the kernel's command line. A change takes a reboot."
                  items:
                    type: string
                  type: array
                kubernetes:
                  description: "The version of Kubernetes, on a kubeadm cluster."
                  properties:
                    ignorePreflightErrors:
                      description: "The checks for kubeadm's --ignore-preflight-errors."
                      items:
                        type: string
                      type: array
                    patches:
                      description: "The folder on the nodes for kubeadm's --patches."
                      type: string
                    programs:
                      description: "Where to download that version's kubeadm and kubelet. Without these, they come from the packages of their names."
                      items:
                        description: "One program of Kubernetes, for one architecture."
                        properties:
                          architecture:
                            description: "Such as amd64 or arm64."
                            type: string
                          name:
                            description: "kubeadm, kubelet or kubectl."
                            type: string
                          sha256:
                            description: "Its SHA-256, in hex."
                            type: string
                          url:
                            description: "Its address, with no password."
                            type: string
                        required:
                          - architecture
                          - name
                          - sha256
                          - url
                        type: object
                      type: array
                    version:
                      description: "Such as 1.34.3."
                      type: string
                  required:
                    - version
                  type: object
                packages:
                  description: "Packages of apt or dnf. A node on which one changes is drained."
                  items:
                    description: "A package of apt or dnf."
                    properties:
                      name:
                        description: "Its own name, and not one that it only provides."
                        type: string
                      state:
                        description: "The default is Present. IfInstalled sets the version, and installs nothing."
                        enum:
                          - Present
                          - Absent
                          - IfInstalled
                        type: string
                      version:
                        description: "Its version, with or without the epoch and the revision. The default is the one that a node has, or else the newest."
                        type: string
                    required:
                      - name
                    type: object
                  maxItems: 2000
                  type: array
                pools:
                  description: "The MachineConfigPools, by name. A pool that takes one of these pools' configs gets this too."
                  items:
                    type: string
                  maxItems: 100
                  minItems: 1
                  type: array
                repositories:
                  description: "Where packages come from, besides the node's own repositories."
                  items:
                    description: "A signed repository, which millwright uses beside the node's own."
                    properties:
                      components:
                        description: "For apt, the suite's components."
                        items:
                          type: string
                        type: array
                      key:
                        description: "The OpenPGP public key that signs it, in ASCII armour."
                        type: string
                      name:
                        description: "A name of your choice."
                        type: string
                      suite:
                        description: "For apt, its suite. The default is ./, for a flat repository."
                        type: string
                      type:
                        description: "Which nodes use it."
                        enum:
                          - Apt
                          - Dnf
                        type: string
                      url:
                        description: "Its address, with no password."
                        type: string
                    required:
                      - key
                      - name
                      - type
                      - url
                    type: object
                  maxItems: 50
                  type: array
                units:
                  description: "The systemd units."
                  items:
                    description: "A systemd unit."
                    properties:
                      contents:
                        description: "Its text. Without one, the node's own unit stays."
                        type: string
                      dropins:
                        description: "Files that add to it."
                        items:
                          description: "A drop-in of a unit."
                          properties:
                            contents:
                              description: "Its text."
                              type: string
                            name:
                              description: "Its file name, ending in .conf."
                              type: string
                          required:
                            - contents
                            - name
                          type: object
                        type: array
                      enabled:
                        description: "Whether it starts at boot."
                        type: boolean
                      mask:
                        description: "Whether nothing may start it."
                        type: boolean
                      name:
                        description: "Its name, with a suffix such as .service."
                        type: string
                      onChange:
                        description: "What a change of it needs. The default is the cluster's policy for the unit, or else a reboot."
                        properties:
                          action:
                            description: "None, Reload, Restart or Reboot. Only a reboot drains the node."
                            enum:
                              - None
                              - Reload
                              - Restart
                              - Reboot
                            type: string
                          unit:
                            description: "The unit to reload or restart. For a unit, the default is that unit."
                            type: string
                        required:
                          - action
                        type: object
                    required:
                      - name
                    type: object
                  type: array
                users:
                  description: "The logins of users that the nodes have."
                  items:
                    description: "How a user logs in."
                    properties:
                      name:
                        description: "The user's name."
                        type: string
                      passwordHash:
                        description: "The password, as `mkpasswd` hashes it."
                        type: string
                      sshAuthorizedKeys:
                        description: "The public keys that let the user in."
                        items:
                          type: string
                        type: array
                    required:
                      - name
                    type: object
                  type: array
              required:
                - pools
              type: object
            status:
              description: "Whether the settings were turned into MachineConfigs."
              properties:
                conditions:
                  description: "`Success` or `Failure`. If there are several, the last one counts."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    type: object
                  type: array
                observedGeneration:
                  description: "The generation of the spec that this status describes."
                  format: int64
                  type: integer
              type: object
          required:
            - spec
          title: NodeConfig
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: kubeletconfigs.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: KubeletConfig
    plural: kubeletconfigs
    singular: kubeletconfig
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "Settings for the kubelets of some pools."
          properties:
            spec:
              description: "Which pools' kubelets get which settings."
              properties:
                autoSizingReserved:
                  description: "Whether each machine reserves memory and CPU for the system according to its size."
                  type: boolean
                kubeletConfig:
                  description: "Fields of a KubeletConfiguration of kubelet.config.k8s.io/v1beta1."
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                logLevel:
                  description: "How much the kubelet logs, from 0 to 10."
                  format: int32
                  type: integer
                machineConfigPoolSelector:
                  description: "The pools, by their labels. An empty selector selects none."
                  properties:
                    matchExpressions:
                      description: "matchExpressions is a list of label selector requirements. The requirements are ANDed."
                      items:
                        description: "A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values."
                        properties:
                          key:
                            description: "key is the label key that the selector applies to."
                            type: string
                          operator:
                            description: "operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist."
                            type: string
                          values:
                            description: "values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch."
                            items:
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: "matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is \"key\", the operator is \"In\", and the values array contains only \"value\". The requirements are ANDed."
                      type: object
                  type: object
                tlsSecurityProfile:
                  description: "The TLS versions and ciphers that the kubelet serves with, in place of the API server's."
                  properties:
                    custom:
                      description: "The settings of the type `Custom`."
                      properties:
                        ciphers:
                          description: "The ciphers, by their OpenSSL names."
                          items:
                            type: string
                          type: array
                        minTLSVersion:
                          description: "From `VersionTLS10` to `VersionTLS13`."
                          enum:
                            - VersionTLS10
                            - VersionTLS11
                            - VersionTLS12
                            - VersionTLS13
                          type: string
                      type: object
                    intermediate:
                      description: "Goes with the type `Intermediate`, and holds nothing."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    modern:
                      description: "Goes with the type `Modern`, and holds nothing."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    old:
                      description: "Goes with the type `Old`, and holds nothing."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      description: "`Old`, `Intermediate`, `Modern` or `Custom`."
                      enum:
                        - Old
                        - Intermediate
                        - Modern
                        - Custom
                      type: string
                  type: object
              type: object
            status:
              description: "Whether the settings were turned into MachineConfigs."
              properties:
                conditions:
                  description: "`Success` or `Failure`. If there are several, the last one counts."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    type: object
                  type: array
                observedGeneration:
                  description: "The generation of the spec that this status describes."
                  format: int64
                  type: integer
              type: object
          required:
            - spec
          title: KubeletConfig
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: containerruntimeconfigs.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: ContainerRuntimeConfig
    plural: containerruntimeconfigs
    shortNames:
      - ctrcfg
    singular: containerruntimeconfig
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "Settings for the container runtime of some pools."
          properties:
            spec:
              description: "Which pools' container runtimes get which settings."
              properties:
                containerRuntimeConfig:
                  description: "The settings."
                  properties:
                    defaultRuntime:
                      description: "`crun` or `runc`."
                      type: string
                    logLevel:
                      description: "`fatal`, `panic`, `error`, `warn`, `info`, `debug` or `trace`."
                      type: string
                    logSizeMax:
                      description: "The largest log of one container, as a quantity: more than 8Ki, or negative for no limit."
                      pattern: "^[+-]?([0-9]+(\\.[0-9]*)?|\\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\\.[0-9]*)?|\\.[0-9]+))?$"
                      x-kubernetes-int-or-string: true
                    overlaySize:
                      description: "The largest writable layer of one container, as a quantity."
                      pattern: "^[+-]?([0-9]+(\\.[0-9]*)?|\\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\\.[0-9]*)?|\\.[0-9]+))?$"
                      x-kubernetes-int-or-string: true
                    pidsLimit:
                      description: "The most processes in one container: at least 20, or 0 for no limit."
                      format: int64
                      type: integer
                  type: object
                machineConfigPoolSelector:
                  description: "The pools, by their labels. An empty selector selects none."
                  properties:
                    matchExpressions:
                      description: "matchExpressions is a list of label selector requirements. The requirements are ANDed."
                      items:
                        description: "A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values."
                        properties:
                          key:
                            description: "key is the label key that the selector applies to."
                            type: string
                          operator:
                            description: "operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist."
                            type: string
                          values:
                            description: "values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch."
                            items:
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: "matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is \"key\", the operator is \"In\", and the values array contains only \"value\". The requirements are ANDed."
                      type: object
                  type: object
              required:
                - containerRuntimeConfig
              type: object
            status:
              description: "Whether the settings were turned into MachineConfigs."
              properties:
                conditions:
                  description: "`Success` or `Failure`. If there are several, the last one counts."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    type: object
                  type: array
                observedGeneration:
                  description: "The generation of the spec that this status describes."
                  format: int64
                  type: integer
              type: object
          required:
            - spec
          title: ContainerRuntimeConfig
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: imagedigestmirrorsets.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: ImageDigestMirrorSet
    plural: imagedigestmirrorsets
    shortNames:
      - idms
    singular: imagedigestmirrorset
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "Mirrors for images that are pulled by digest."
          properties:
            spec:
              description: "Mirrors for images that are pulled by digest."
              properties:
                imageDigestMirrors:
                  description: "Each source, with its mirrors."
                  items:
                    description: "One source and its mirrors."
                    properties:
                      mirrorSourcePolicy:
                        description: "Whether the source is tried after the mirrors. It is, unless this says otherwise."
                        enum:
                          - NeverContactSource
                          - AllowContactingSource
                        type: string
                      mirrors:
                        description: "Where to pull them from, best first: each is `host[:port][/path]`."
                        items:
                          pattern: "^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?(\\.[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?)*(:[0-9]+)?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*$"
                          type: string
                        type: array
                        x-kubernetes-list-type: set
                      source:
                        description: "What images are named by: `host[:port][/path]`, or `*.domain`."
                        pattern: "^\\*(\\.[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?)+$|^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?(\\.[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?)*(:[0-9]+)?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*$"
                        type: string
                    required:
                      - source
                    type: object
                  type: array
              type: object
            status:
              description: "A mirror set has nothing to report."
              type: object
          required:
            - spec
          title: ImageDigestMirrorSet
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: imagetagmirrorsets.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: ImageTagMirrorSet
    plural: imagetagmirrorsets
    shortNames:
      - itms
    singular: imagetagmirrorset
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "Mirrors for images that are pulled by tag."
          properties:
            spec:
              description: "Mirrors for images that are pulled by tag."
              properties:
                imageTagMirrors:
                  description: "Each source, with its mirrors."
                  items:
                    description: "One source and its mirrors."
                    properties:
                      mirrorSourcePolicy:
                        description: "Whether the source is tried after the mirrors. It is, unless this says otherwise."
                        enum:
                          - NeverContactSource
                          - AllowContactingSource
                        type: string
                      mirrors:
                        description: "Where to pull them from, best first: each is `host[:port][/path]`."
                        items:
                          pattern: "^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?(\\.[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?)*(:[0-9]+)?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*$"
                          type: string
                        type: array
                        x-kubernetes-list-type: set
                      source:
                        description: "What images are named by: `host[:port][/path]`, or `*.domain`."
                        pattern: "^\\*(\\.[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?)+$|^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?(\\.[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?)*(:[0-9]+)?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*$"
                        type: string
                    required:
                      - source
                    type: object
                  type: array
              type: object
            status:
              description: "A mirror set has nothing to report."
              type: object
          required:
            - spec
          title: ImageTagMirrorSet
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: imagecontentsourcepolicies.operator.openshift.io
spec:
  group: operator.openshift.io
  names:
    kind: ImageContentSourcePolicy
    plural: imagecontentsourcepolicies
    singular: imagecontentsourcepolicy
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1alpha1
      schema:
        openAPIV3Schema:
          description: "The older form of an ImageDigestMirrorSet."
          properties:
            spec:
              description: "The older form of an ImageDigestMirrorSet."
              properties:
                repositoryDigestMirrors:
                  description: "Each source, with its mirrors."
                  items:
                    description: "One source and its mirrors, in the older form."
                    properties:
                      mirrors:
                        description: "Where to pull them from, best first."
                        items:
                          type: string
                        type: array
                      source:
                        description: "What images are named by."
                        type: string
                    required:
                      - source
                    type: object
                  type: array
              type: object
          required:
            - spec
          title: ImageContentSourcePolicy
          type: object
      served: true
      storage: true
      subresources:
        status: null
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: clusterimagepolicies.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: ClusterImagePolicy
    plural: clusterimagepolicies
    singular: clusterimagepolicy
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "The Sigstore signatures that images need in the whole cluster."
          properties:
            spec:
              description: "The signatures that images need in the whole cluster."
              properties:
                policy:
                  description: "What they need."
                  properties:
                    rootOfTrust:
                      description: Who.
                      properties:
                        fulcioCAWithRekor:
                          description: "That of somebody whom Fulcio knows."
                          properties:
                            fulcioCAData:
                              description: "Fulcio's CA."
                              format: byte
                              type: string
                            fulcioSubject:
                              description: "The signer."
                              properties:
                                oidcIssuer:
                                  description: "The URL of their identity provider."
                                  type: string
                                signedEmail:
                                  description: "Their address."
                                  type: string
                              required:
                                - oidcIssuer
                                - signedEmail
                              type: object
                            rekorKeyData:
                              description: "The key of the Rekor log that must have the signature."
                              format: byte
                              type: string
                          required:
                            - fulcioCAData
                            - fulcioSubject
                            - rekorKeyData
                          type: object
                        pki:
                          description: "That of somebody with a certificate from your own CA."
                          properties:
                            caIntermediatesData:
                              description: "The CAs below them."
                              format: byte
                              type: string
                            caRootsData:
                              description: "The root CAs."
                              format: byte
                              type: string
                            pkiCertificateSubject:
                              description: "The signer."
                              properties:
                                email:
                                  description: "An address."
                                  type: string
                                hostname:
                                  description: "A host."
                                  type: string
                              type: object
                          required:
                            - caRootsData
                            - pkiCertificateSubject
                          type: object
                        policyType:
                          description: "Which of the other fields is set."
                          enum:
                            - PublicKey
                            - FulcioCAWithRekor
                            - PKI
                          type: string
                        publicKey:
                          description: "A key's."
                          properties:
                            keyData:
                              description: "The key."
                              format: byte
                              type: string
                            rekorKeyData:
                              description: "The key of the Rekor log that must have the signature."
                              format: byte
                              type: string
                          required:
                            - keyData
                          type: object
                      required:
                        - policyType
                      type: object
                    signedIdentity:
                      description: "For which name. By default `MatchRepoDigestOrExact`."
                      properties:
                        exactRepository:
                          description: "For `ExactRepository`."
                          properties:
                            repository:
                              description: "As `host[:port]/path`."
                              type: string
                          required:
                            - repository
                          type: object
                        matchPolicy:
                          description: "The rule."
                          enum:
                            - MatchRepoDigestOrExact
                            - MatchRepository
                            - ExactRepository
                            - RemapIdentity
                          type: string
                        remapIdentity:
                          description: "For `RemapIdentity`."
                          properties:
                            prefix:
                              description: "How their names begin."
                              type: string
                            signedPrefix:
                              description: "How the signed names begin."
                              type: string
                          required:
                            - prefix
                            - signedPrefix
                          type: object
                      required:
                        - matchPolicy
                      type: object
                  required:
                    - rootOfTrust
                  type: object
                scopes:
                  description: "The images: `*.domain`, `host[:port][/path]`, or one image."
                  items:
                    type: string
                  maxItems: 256
                  type: array
              required:
                - policy
                - scopes
              type: object
            status:
              description: "Whether the policy is in effect."
              properties:
                conditions:
                  description: "`Pending`."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    type: object
                  type: array
              type: object
          required:
            - spec
          title: ClusterImagePolicy
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: imagepolicies.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: ImagePolicy
    plural: imagepolicies
    singular: imagepolicy
  scope: Namespaced
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "The Sigstore signatures that the images of one namespace's pods need."
          properties:
            spec:
              description: "The signatures that images need in one namespace."
              properties:
                policy:
                  description: "What they need."
                  properties:
                    rootOfTrust:
                      description: Who.
                      properties:
                        fulcioCAWithRekor:
                          description: "That of somebody whom Fulcio knows."
                          properties:
                            fulcioCAData:
                              description: "Fulcio's CA."
                              format: byte
                              type: string
                            fulcioSubject:
                              description: "The signer."
                              properties:
                                oidcIssuer:
                                  description: "The URL of their identity provider."
                                  type: string
                                signedEmail:
                                  description: "Their address."
                                  type: string
                              required:
                                - oidcIssuer
                                - signedEmail
                              type: object
                            rekorKeyData:
                              description: "The key of the Rekor log that must have the signature."
                              format: byte
                              type: string
                          required:
                            - fulcioCAData
                            - fulcioSubject
                            - rekorKeyData
                          type: object
                        pki:
                          description: "That of somebody with a certificate from your own CA."
                          properties:
                            caIntermediatesData:
                              description: "The CAs below them."
                              format: byte
                              type: string
                            caRootsData:
                              description: "The root CAs."
                              format: byte
                              type: string
                            pkiCertificateSubject:
                              description: "The signer."
                              properties:
                                email:
                                  description: "An address."
                                  type: string
                                hostname:
                                  description: "A host."
                                  type: string
                              type: object
                          required:
                            - caRootsData
                            - pkiCertificateSubject
                          type: object
                        policyType:
                          description: "Which of the other fields is set."
                          enum:
                            - PublicKey
                            - FulcioCAWithRekor
                            - PKI
                          type: string
                        publicKey:
                          description: "A key's."
                          properties:
                            keyData:
                              description: "The key."
                              format: byte
                              type: string
                            rekorKeyData:
                              description: "The key of the Rekor log that must have the signature."
                              format: byte
                              type: string
                          required:
                            - keyData
                          type: object
                      required:
                        - policyType
                      type: object
                    signedIdentity:
                      description: "For which name. By default `MatchRepoDigestOrExact`."
                      properties:
                        exactRepository:
                          description: "For `ExactRepository`."
                          properties:
                            repository:
                              description: "As `host[:port]/path`."
                              type: string
                          required:
                            - repository
                          type: object
                        matchPolicy:
                          description: "The rule."
                          enum:
                            - MatchRepoDigestOrExact
                            - MatchRepository
                            - ExactRepository
                            - RemapIdentity
                          type: string
                        remapIdentity:
                          description: "For `RemapIdentity`."
                          properties:
                            prefix:
                              description: "How their names begin."
                              type: string
                            signedPrefix:
                              description: "How the signed names begin."
                              type: string
                          required:
                            - prefix
                            - signedPrefix
                          type: object
                      required:
                        - matchPolicy
                      type: object
                  required:
                    - rootOfTrust
                  type: object
                scopes:
                  description: "The images: `*.domain`, `host[:port][/path]`, or one image. A ClusterImagePolicy's scope wins."
                  items:
                    type: string
                  maxItems: 256
                  type: array
              required:
                - policy
                - scopes
              type: object
            status:
              description: "Whether the policy is in effect."
              properties:
                conditions:
                  description: "`Pending`."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    type: object
                  type: array
              type: object
          required:
            - spec
          title: ImagePolicy
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: pinnedimagesets.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: PinnedImageSet
    plural: pinnedimagesets
    singular: pinnedimageset
  scope: Cluster
  versions:
    - additionalPrinterColumns: []
      name: v1
      schema:
        openAPIV3Schema:
          description: "Images that nodes pull ahead of time, and keep. A pool takes the sets that its machineConfigSelector selects."
          properties:
            spec:
              description: "The images."
              properties:
                pinnedImages:
                  description: "The images."
                  items:
                    description: "One image."
                    properties:
                      name:
                        description: "As `host[:port]/path@sha256:DIGEST`."
                        maxLength: 447
                        pattern: "^[a-zA-Z0-9.-]+(:[0-9]+)?(/[a-zA-Z0-9._-]+)+@sha256:[a-f0-9]{64}$"
                        type: string
                    required:
                      - name
                    type: object
                  maxItems: 500
                  minItems: 1
                  type: array
              required:
                - pinnedImages
              type: object
          required:
            - spec
          title: PinnedImageSet
          type: object
      served: true
      storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: clusteroperators.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: ClusterOperator
    plural: clusteroperators
    shortNames:
      - co
    singular: clusteroperator
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: ".status.versions[?(@.name==\"operator\")].version"
          name: Version
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Available\")].status"
          name: Available
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Progressing\")].status"
          name: Progressing
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Degraded\")].status"
          name: Degraded
          type: string
        - jsonPath: ".status.conditions[?(@.type==\"Available\")].lastTransitionTime"
          name: Since
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          description: "How one part of the cluster is doing."
          properties:
            spec:
              description: "There is nothing to set."
              type: object
            status:
              description: "What the part says of itself."
              properties:
                conditions:
                  description: "`Available`, `Progressing`, `Degraded` and `Upgradeable`."
                  items:
                    description: "One aspect of an object's state."
                    properties:
                      lastTransitionTime:
                        description: "When the status last changed."
                        format: date-time
                        type: string
                      message:
                        description: "The cause, for people."
                        type: string
                      reason:
                        description: "The cause, as one word for programs."
                        type: string
                      status:
                        description: "`True`, `False` or `Unknown`."
                        type: string
                      type:
                        description: "Which aspect."
                        type: string
                    required:
                      - lastTransitionTime
                      - status
                      - type
                    type: object
                  type: array
                extension:
                  description: "Whatever else the part has to say."
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                relatedObjects:
                  description: "What to look at when something is wrong."
                  items:
                    description: "An object, or with an empty name every object of a resource."
                    properties:
                      group:
                        description: "Its API group."
                        type: string
                      name:
                        description: "Its name."
                        type: string
                      namespace:
                        description: "Its namespace, if it has one."
                        type: string
                      resource:
                        description: "Its resource, in the plural."
                        type: string
                    required:
                      - group
                      - name
                      - resource
                    type: object
                  type: array
                versions:
                  description: "The versions that are running. The entry `operator` stands for the whole."
                  items:
                    description: "The version of one program."
                    properties:
                      name:
                        description: "The program."
                        type: string
                      version:
                        description: "Its version."
                        type: string
                    required:
                      - name
                      - version
                    type: object
                  type: array
              type: object
          required:
            - spec
          title: ClusterOperator
          type: object
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    millwright.dev/issue: ""
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: certificate-authority
  namespace: millwright-system
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    millwright.dev/issue: ""
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: config-server-tokens
  namespace: millwright-system
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    millwright.dev/issue: millwright-webhook.millwright-system.svc
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: webhook-tls
  namespace: millwright-system
{{- if .Values.configServer }}
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    millwright.dev/issue: {{ append .Values.serverNames (urlParse .Values.apiServer).hostname | compact | uniq | sortAlpha | join "," | quote }}
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: config-server-tls
  namespace: millwright-system
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    millwright.dev/issue: ""
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: root-ca
  namespace: kube-system
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-node
spec:
  matchConditions:
    - expression: "'system:nodes' in request.userInfo.groups"
      name: applies
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - "*"
        operations:
          - CREATE
          - UPDATE
        resources:
          - nodes
          - nodes/status
        scope: Cluster
  validations:
    - expression: "variables.changed == []"
      messageExpression: "'a node may not write ' + variables.changed[0]"
      reason: Forbidden
    - expression: "variables.after[?'machineconfiguration.openshift.io/desiredConfig'] in [variables.before[?'machineconfiguration.openshift.io/desiredConfig'], variables.after[?'machineconfiguration.openshift.io/currentConfig']]"
      message: "a node may not choose its desiredConfig"
      reason: Forbidden
    - expression: "oldObject == null || object.?spec.?providerID == oldObject.?spec.?providerID"
      message: "a node may not take a providerID after it has registered"
      reason: Forbidden
    - expression: "oldObject == null || object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences"
      message: "a node may not change its owners"
      reason: Forbidden
  variables:
    - expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
      name: before
    - expression: "object.metadata.?annotations.orValue({})"
      name: after
    - expression: "[\"millwright.dev/version-queries\",\"millwright.dev/undo\",\"millwright.dev/gate-jobs\",\"millwright.dev/gate-wait\",\"millwright.dev/restart\",\"millwright.dev/restarts\",\"millwright.dev/pinned-image-sets\",\"millwright.dev/scale-down-held\",\"millwright.dev/hold\",\"millwright.dev/maintenance\",\"millwright.dev/maintenance-state\",\"millwright.dev/excluded-since\",\"millwright.dev/verify\",\"millwright.dev/config-digest\",\"machineconfiguration.openshift.io/lastAppliedDrain\",\"millwright.dev/cordon\",\"millwright.dev/step-started\",\"millwright.dev/node-policy\",\"millwright.dev/retry\",\"millwright.dev/skipped\",\"millwright.dev/config-taken\",\"millwright.dev/canary\",\"millwright.dev/serving-names\",\"millwright.dev/control-plane-size\",\"machine.openshift.io/machine\",\"millwright.dev/linked\",\"millwright.dev/retiring\",\"millwright.dev/retirement-requested\",\"millwright.dev/retirement-wait\",\"millwright.dev/replaceable\",\"millwright.dev/needs-new-machine\"].filter(key, variables.after[?key] != variables.before[?key])"
      name: changed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-node
spec:
  policyName: millwright-own-node
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-pool
spec:
  failurePolicy: Ignore
  matchConditions:
    - expression: "'system:nodes' in request.userInfo.groups && object.metadata.?labels != oldObject.metadata.?labels"
      name: applies
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - "*"
        operations:
          - UPDATE
        resources:
          - nodes
          - nodes/status
        scope: Cluster
  paramKind:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfigPool
  validations:
    - expression: "variables.changed == []"
      messageExpression: "'a node may not change its label ' + string(variables.changed[0]) + ', by which the pool ' + string(params.metadata.name) + ' selects'"
      reason: Forbidden
  variables:
    - expression: "params.?spec.?nodeSelector.?matchLabels.orValue({}).map(key, key) + params.?spec.?nodeSelector.?matchExpressions.orValue([]).map(term, term.key)"
      name: keys
    - expression: "(params.?spec.?nodeSelector.?matchLabels.orValue({}).all(key, object.metadata.?labels[?key] == optional.of(params.spec.nodeSelector.matchLabels[key])) && params.?spec.?nodeSelector.?matchExpressions.orValue([]).all(term, (term.operator in ['In', 'Exists']) == (object.metadata.?labels[?term.key].hasValue() && (term.operator in ['Exists', 'DoesNotExist'] || object.metadata.?labels[?term.key].value() in term.?values.orValue([]))))) != (params.?spec.?nodeSelector.?matchLabels.orValue({}).all(key, oldObject.metadata.?labels[?key] == optional.of(params.spec.nodeSelector.matchLabels[key])) && params.?spec.?nodeSelector.?matchExpressions.orValue([]).all(term, (term.operator in ['In', 'Exists']) == (oldObject.metadata.?labels[?term.key].hasValue() && (term.operator in ['Exists', 'DoesNotExist'] || oldObject.metadata.?labels[?term.key].value() in term.?values.orValue([])))))"
      name: moves
    - expression: "variables.keys.filter(key, (variables.moves || !(key in [\"beta.kubernetes.io/arch\",\"beta.kubernetes.io/instance-type\",\"beta.kubernetes.io/os\",\"failure-domain.beta.kubernetes.io/region\",\"failure-domain.beta.kubernetes.io/zone\",\"kubernetes.io/arch\",\"kubernetes.io/hostname\",\"kubernetes.io/os\",\"node.kubernetes.io/instance-type\",\"node.kubernetes.io/windows-build\",\"topology.kubernetes.io/region\",\"topology.kubernetes.io/zone\"])) && object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])"
      name: changed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-pool
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: millwright-own-pool
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-report
spec:
  matchConditions:
    - expression: "'system:nodes' in request.userInfo.groups"
      name: applies
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups:
          - machineconfiguration.openshift.io
        apiVersions:
          - "*"
        operations:
          - CREATE
          - UPDATE
        resources:
          - machineconfignodes
          - machineconfignodes/status
        scope: Cluster
  validations:
    - expression: "request.userInfo.username == 'system:node:' + object.metadata.name && object.spec.node.name == object.metadata.name"
      message: "a node may write only its own MachineConfigNode"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-report
spec:
  policyName: millwright-own-report
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-history
spec:
  matchConditions:
    - expression: "'system:nodes' in request.userInfo.groups"
      name: applies
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups:
          - millwright.dev
        apiVersions:
          - "*"
        operations:
          - CREATE
          - UPDATE
        resources:
          - nodehistories
        scope: Cluster
  validations:
    - expression: "request.userInfo.username == 'system:node:' + object.metadata.name"
      message: "a node may write only its own NodeHistory"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-history
spec:
  policyName: millwright-own-history
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-spot-handler
spec:
  matchConditions:
    - expression: "request.userInfo.username == 'system:serviceaccount:millwright-system:millwright-spot-handler'"
      name: applies
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - "*"
        operations:
          - UPDATE
        resources:
          - nodes
          - nodes/status
        scope: Cluster
  validations:
    - expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]"
      message: "the spot handler may write only the Node that it runs on"
      reason: Forbidden
    - expression: "object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?annotations == oldObject.metadata.?annotations && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences"
      message: "the spot handler may write only a Node's status"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-spot-handler
spec:
  policyName: millwright-spot-handler
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-grants
spec:
  matchConditions:
    - expression: "request.userInfo.username == 'system:serviceaccount:millwright-system:millwright-controller'"
      name: applies
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups:
          - rbac.authorization.k8s.io
        apiVersions:
          - "*"
        operations:
          - CREATE
          - UPDATE
          - DELETE
        resources:
          - clusterroles
          - clusterrolebindings
        scope: Cluster
  validations:
    - expression: "request.name.startsWith('millwright-configs')"
      message: "the controller may write only the nodes' grants"
      reason: Forbidden
    - expression: "object == null || dyn(object).?rules.orValue([]).all(rule, rule.verbs == ['get'] && rule.?resources.orValue([]) == ['machineconfigs'] && has(rule.resourceNames))"
      message: "the controller may grant only the reading of MachineConfigs, by name"
      reason: Forbidden
    - expression: "object == null || !has(dyn(object).roleRef) || (dyn(object).roleRef.name.startsWith('millwright-configs:') && dyn(object).?subjects.orValue([]).all(subject, subject.kind == 'User' && subject.name.startsWith('system:node:')))"
      message: "the controller may grant only a pool's role, and only to nodes"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-grants
spec:
  policyName: millwright-own-grants
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-webhooks
spec:
  matchConditions:
    - expression: "request.userInfo.username == 'system:serviceaccount:millwright-system:millwright-controller'"
      name: applies
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups:
          - admissionregistration.k8s.io
        apiVersions:
          - "*"
        operations:
          - UPDATE
        resources:
          - mutatingwebhookconfigurations
          - validatingwebhookconfigurations
        scope: Cluster
  validations:
    - expression: "object.webhooks.map(hook, hook.?rules) == oldObject.webhooks.map(hook, hook.?rules) && object.webhooks.map(hook, hook.?clientConfig.?service) == oldObject.webhooks.map(hook, hook.?clientConfig.?service) && object.webhooks.map(hook, hook.?clientConfig.?url) == oldObject.webhooks.map(hook, hook.?clientConfig.?url)"
      message: "the controller may not change a webhook's rules or address"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-webhooks
spec:
  policyName: millwright-own-webhooks
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-lock
spec:
  matchConditions:
    - expression: "request.userInfo.username == 'system:serviceaccount:millwright-system:millwright-controller'"
      name: applies
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups:
          - apps
        apiVersions:
          - "*"
        operations:
          - UPDATE
        resources:
          - daemonsets
        scope: Namespaced
  validations:
    - expression: "object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences && object.metadata.?finalizers == oldObject.metadata.?finalizers"
      message: "the controller may write only a DaemonSet's annotations"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-own-lock
spec:
  policyName: millwright-own-lock
  validationActions:
    - Deny
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
rules:
  - apiGroups:
      - ""
    resources:
      - nodes
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - list
      - watch
      - delete
  - apiGroups:
      - ""
    resourceNames:
      - coreos-bootimages
      - machine-config-operator-images
      - machine-config-osimageurl
      - machine-config-server-ca
    resources:
      - configmaps
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resourceNames:
      - openshift-machine-api
    resources:
      - namespaces
    verbs:
      - list
      - watch
  - apiGroups:
      - storage.k8s.io
    resources:
      - volumeattachments
    verbs:
      - list
      - watch
  - apiGroups:
      - policy
    resources:
      - poddisruptionbudgets
    verbs:
      - list
      - watch
  - apiGroups:
      - certificates.k8s.io
    resources:
      - certificatesigningrequests
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - apps
    resources:
      - daemonsets
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - clusterroles
    verbs:
      - list
      - watch
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - clusterrolebindings
    verbs:
      - list
      - watch
  - apiGroups:
      - admissionregistration.k8s.io
    resourceNames:
      - millwright
    resources:
      - mutatingwebhookconfigurations
    verbs:
      - list
      - watch
  - apiGroups:
      - admissionregistration.k8s.io
    resourceNames:
      - millwright
    resources:
      - validatingwebhookconfigurations
    verbs:
      - list
      - watch
  - apiGroups:
      - apiextensions.k8s.io
    resources:
      - customresourcedefinitions
    verbs:
      - list
      - watch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - machineconfigs
    verbs:
      - list
      - watch
      - get
      - create
      - update
      - delete
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - machineconfigpools
    verbs:
      - list
      - watch
      - create
      - patch
  - apiGroups:
      - millwright.dev
    resources:
      - rolloutpolicies
    verbs:
      - list
      - watch
  - apiGroups:
      - millwright.dev
    resources:
      - nodehistories
    verbs:
      - list
      - watch
      - patch
      - delete
  - apiGroups:
      - machine.openshift.io
    resources:
      - machines
    verbs:
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - machine.openshift.io
    resources:
      - machinesets
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - machine.openshift.io
    resources:
      - machinehealthchecks
    verbs:
      - list
      - watch
  - apiGroups:
      - operator.openshift.io
    resources:
      - machineconfigurations
    verbs:
      - list
      - watch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - controllerconfigs
    verbs:
      - list
      - watch
      - create
      - update
  - apiGroups:
      - config.openshift.io
    resources:
      - apiservers
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - dnses
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - featuregates
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - images
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - infrastructures
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - networks
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - nodes
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - proxies
    verbs:
      - list
      - watch
  - apiGroups:
      - millwright.dev
    resources:
      - nodeconfigs
    verbs:
      - list
      - watch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - kubeletconfigs
    verbs:
      - list
      - watch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - containerruntimeconfigs
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - imagedigestmirrorsets
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - imagetagmirrorsets
    verbs:
      - list
      - watch
  - apiGroups:
      - operator.openshift.io
    resources:
      - imagecontentsourcepolicies
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - clusterimagepolicies
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - imagepolicies
    verbs:
      - list
      - watch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - pinnedimagesets
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - clusterversions
    verbs:
      - list
      - watch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - osimagestreams
    verbs:
      - list
      - watch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - machineosconfigs
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - clusteroperators
    verbs:
      - list
      - watch
      - create
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - machineconfigpools/status
    verbs:
      - patch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - machineconfigpools/finalizers
    verbs:
      - update
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - clusterroles
      - clusterrolebindings
    verbs:
      - create
      - patch
      - delete
  - apiGroups:
      - admissionregistration.k8s.io
    resourceNames:
      - millwright
    resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
    verbs:
      - update
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - kubeletconfigs
      - containerruntimeconfigs
    verbs:
      - update
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - controllerconfigs/status
      - kubeletconfigs/status
      - containerruntimeconfigs/status
    verbs:
      - update
  - apiGroups:
      - operator.openshift.io
    resources:
      - machineconfigurations/status
    verbs:
      - patch
  - apiGroups:
      - millwright.dev
    resources:
      - nodeconfigs/status
    verbs:
      - update
  - apiGroups:
      - argoproj.io
    resources:
      - applications
    verbs:
      - get
  - apiGroups:
      - kustomize.toolkit.fluxcd.io
    resources:
      - kustomizations
    verbs:
      - get
  - apiGroups:
      - config.openshift.io
    resources:
      - clusterimagepolicies/status
      - imagepolicies/status
    verbs:
      - update
  - apiGroups:
      - config.openshift.io
    resourceNames:
      - machine-config
      - machine-api
    resources:
      - clusteroperators/status
    verbs:
      - update
  - apiGroups:
      - ""
    resources:
      - pods/eviction
    verbs:
      - create
  - apiGroups:
      - ""
    resources:
      - persistentvolumeclaims
    verbs:
      - get
  - apiGroups:
      - machine.openshift.io
    resources:
      - machines/status
      - machinesets/status
      - machinehealthchecks/status
    verbs:
      - patch
  - apiGroups:
      - machine.openshift.io
    resources:
      - machinesets/finalizers
    verbs:
      - update
  - apiGroups:
      - certificates.k8s.io
    resources:
      - certificatesigningrequests/approval
    verbs:
      - patch
  - apiGroups:
      - certificates.k8s.io
    resourceNames:
      - kubernetes.io/kube-apiserver-client-kubelet
      - kubernetes.io/kubelet-serving
    resources:
      - signers
    verbs:
      - approve
  - apiGroups:
      - coordination.k8s.io
    resourceNames:
      - machine-config-controller
      - machine-config
      - cluster-api-provider-machineset-leader
      - cluster-api-provider-healthcheck-leader
      - cluster-api-provider-nodelink-leader
      - machine-api-operator
    resources:
      - leases
    verbs:
      - list
      - watch
  - apiGroups:
      - events.k8s.io
    resources:
      - events
    verbs:
      - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: millwright-controller
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: default
rules:
  - apiGroups:
      - ""
    resourceNames:
      - kubernetes
    resources:
      - services
    verbs:
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-controller
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: kube-node-lease
rules:
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: kube-node-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-controller
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: kube-public
rules:
  - apiGroups:
      - ""
    resourceNames:
      - cluster-info
    resources:
      - configmaps
    verbs:
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: kube-public
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-controller
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: kube-system
rules:
  - apiGroups:
      - ""
    resourceNames:
      - cluster-config-v1
      - kubeadm-config
      - millwright-pools
      - root-ca
    resources:
      - configmaps
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resourceNames:
      - root-ca
    resources:
      - configmaps
    verbs:
      - update
  - apiGroups:
      - ""
    resourceNames:
      - millwright-pools
    resources:
      - configmaps
    verbs:
      - create
      - patch
  - apiGroups:
      - coordination.k8s.io
    resourceNames:
      - millwright-controller
    resources:
      - leases
    verbs:
      - list
      - watch
      - create
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-controller
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: millwright-config
rules:
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - list
      - watch
      - get
      - create
  - apiGroups:
      - ""
    resources:
      - configmaps
    verbs:
      - list
      - watch
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - roles
    verbs:
      - list
      - watch
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - rolebindings
    verbs:
      - list
      - watch
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - roles
      - rolebindings
    verbs:
      - create
      - patch
      - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: millwright-config
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-controller
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: millwright-system
rules:
  - apiGroups:
      - ""
    resourceNames:
      - certificate-authority
      - config-server-tls
      - config-server-tokens
      - webhook-tls
    resources:
      - secrets
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resourceNames:
      - certificate-authority
      - webhook-tls
      - config-server-tls
      - config-server-tokens
    resources:
      - secrets
    verbs:
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: millwright-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-controller
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: openshift-config
rules:
  - apiGroups:
      - ""
    resourceNames:
      - pull-secret
    resources:
      - secrets
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - configmaps
    verbs:
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: openshift-config
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-controller
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: openshift-config-managed
rules:
  - apiGroups:
      - ""
    resourceNames:
      - image-registry-ca
      - kube-apiserver-client-ca
      - kube-cloud-config
      - merged-trusted-image-registry-ca
    resources:
      - configmaps
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - configmaps
    verbs:
      - create
  - apiGroups:
      - ""
    resourceNames:
      - merged-trusted-image-registry-ca
    resources:
      - configmaps
    verbs:
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: openshift-config-managed
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-controller
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: openshift-machine-api
rules:
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - list
      - watch
      - create
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: openshift-machine-api
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-controller
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.ext-remediation/aggregate-to-ext-remediation: "true"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-remediation
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-remediation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: millwright-remediation
subjects:
  - kind: ServiceAccount
    name: millwright-controller
    namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-gates
rules:
  - apiGroups:
      - batch
    resources:
      - cronjobs
    verbs:
      - list
      - watch
  - apiGroups:
      - batch
    resources:
      - jobs
    verbs:
      - list
      - watch
      - create
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-webhook
  namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-webhook
rules:
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - machineconfigpools
      - kubeletconfigs
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - infrastructures
    verbs:
      - list
      - watch
  - apiGroups:
      - apiextensions.k8s.io
    resources:
      - customresourcedefinitions
    verbs:
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-webhook
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: millwright-webhook
subjects:
  - kind: ServiceAccount
    name: millwright-webhook
    namespace: millwright-system
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-agent
  namespace: millwright-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-agent
rules:
  - apiGroups:
      - machineconfiguration.openshift.io
    resourceNames:
      - machine-config-controller
    resources:
      - controllerconfigs
    verbs:
      - list
      - watch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - machineconfignodes
    verbs:
      - create
      - patch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - machineconfignodes/status
    verbs:
      - patch
  - apiGroups:
      - millwright.dev
    resources:
      - nodehistories
    verbs:
      - create
      - patch
  - apiGroups:
      - operator.openshift.io
    resourceNames:
      - cluster
    resources:
      - machineconfigurations
    verbs:
      - get
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - pinnedimagesets
    verbs:
      - get
  - apiGroups:
      - ""
    resources:
      - nodes/configz
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: millwright-agent
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-agent
  namespace: millwright-system
rules:
  - apiGroups:
      - security.openshift.io
    resourceNames:
      - privileged
    resources:
      - securitycontextconstraints
    verbs:
      - use
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-agent
  namespace: millwright-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-agent
subjects:
  - kind: ServiceAccount
    name: millwright-agent
    namespace: millwright-system
{{- if .Values.configServer }}
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-server
  namespace: millwright-system
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: node-bootstrapper
  namespace: millwright-system
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-node-bootstrapper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:node-bootstrapper
subjects:
  - kind: ServiceAccount
    name: node-bootstrapper
    namespace: millwright-system
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-node-renewal
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:certificates.k8s.io:certificatesigningrequests:selfnodeclient
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-server
rules:
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - machineconfigpools
      - machineconfigs
      - controllerconfigs
    verbs:
      - list
      - watch
  - apiGroups:
      - apiextensions.k8s.io
    resources:
      - customresourcedefinitions
    verbs:
      - list
      - watch
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-server
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: millwright-server
subjects:
  - kind: ServiceAccount
    name: millwright-server
    namespace: millwright-system
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-server
  namespace: millwright-system
rules:
  - apiGroups:
      - ""
    resourceNames:
      - config-server-tokens
    resources:
      - secrets
    verbs:
      - list
      - watch
  - apiGroups:
      - security.openshift.io
    resourceNames:
      - hostnetwork-v2
    resources:
      - securitycontextconstraints
    verbs:
      - use
  - apiGroups:
      - ""
    resourceNames:
      - node-bootstrapper
    resources:
      - serviceaccounts/token
    verbs:
      - create
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-server
  namespace: millwright-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-server
subjects:
  - kind: ServiceAccount
    name: millwright-server
    namespace: millwright-system
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-kubeadm-join
rules:
  - apiGroups:
      - ""
    resources:
      - nodes
    verbs:
      - get
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-kubeadm-join
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: millwright-kubeadm-join
subjects:
  - kind: ServiceAccount
    name: node-bootstrapper
    namespace: millwright-system
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-kubeadm-join
  namespace: kube-system
rules:
  - apiGroups:
      - ""
    resourceNames:
      - kubeadm-config
      - kubelet-config
    resources:
      - configmaps
    verbs:
      - get
{{- end }}
{{- if .Values.configServer }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-kubeadm-join
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-kubeadm-join
subjects:
  - kind: ServiceAccount
    name: node-bootstrapper
    namespace: millwright-system
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-aws
  namespace: millwright-system
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-aws
rules:
  - apiGroups:
      - ""
    resources:
      - nodes
    verbs:
      - list
      - watch
      - patch
      - delete
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resourceNames:
      - kube-system
    resources:
      - namespaces
    verbs:
      - list
      - watch
  - apiGroups:
      - storage.k8s.io
    resources:
      - volumeattachments
    verbs:
      - list
      - watch
  - apiGroups:
      - apiextensions.k8s.io
    resources:
      - customresourcedefinitions
    verbs:
      - list
      - watch
  - apiGroups:
      - machine.openshift.io
    resources:
      - machines
    verbs:
      - list
      - watch
  - apiGroups:
      - machine.openshift.io
    resources:
      - machinesets
    verbs:
      - list
      - watch
  - apiGroups:
      - machineconfiguration.openshift.io
    resources:
      - controllerconfigs
    verbs:
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - infrastructures
    verbs:
      - list
      - watch
  - apiGroups:
      - machine.openshift.io
    resources:
      - machines
      - machinesets
    verbs:
      - patch
  - apiGroups:
      - machine.openshift.io
    resources:
      - machines/status
      - machinesets/status
    verbs:
      - patch
  - apiGroups:
      - ""
    resources:
      - pods/eviction
    verbs:
      - create
  - apiGroups:
      - ""
    resources:
      - persistentvolumeclaims
    verbs:
      - get
  - apiGroups:
      - events.k8s.io
    resources:
      - events
    verbs:
      - create
  - apiGroups:
      - coordination.k8s.io
    resourceNames:
      - cluster-api-provider-aws-leader
    resources:
      - leases
    verbs:
      - list
      - watch
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-aws
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: millwright-aws
subjects:
  - kind: ServiceAccount
    name: millwright-aws
    namespace: millwright-system
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-aws
  namespace: kube-system
rules:
  - apiGroups:
      - coordination.k8s.io
    resourceNames:
      - millwright-aws
    resources:
      - leases
    verbs:
      - list
      - watch
      - create
      - update
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-aws
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-aws
subjects:
  - kind: ServiceAccount
    name: millwright-aws
    namespace: millwright-system
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-aws
  namespace: openshift-config-managed
rules:
  - apiGroups:
      - ""
    resourceNames:
      - kube-cloud-config
    resources:
      - configmaps
    verbs:
      - list
      - watch
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-aws
  namespace: openshift-config-managed
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-aws
subjects:
  - kind: ServiceAccount
    name: millwright-aws
    namespace: millwright-system
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-aws
  namespace: openshift-machine-api
rules:
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - list
      - watch
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-aws
  namespace: openshift-machine-api
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-aws
subjects:
  - kind: ServiceAccount
    name: millwright-aws
    namespace: millwright-system
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-spot-handler
  namespace: millwright-system
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-spot-handler
rules:
  - apiGroups:
      - ""
    resources:
      - nodes
    verbs:
      - get
  - apiGroups:
      - ""
    resources:
      - nodes/status
    verbs:
      - patch
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-spot-handler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: millwright-spot-handler
subjects:
  - kind: ServiceAccount
    name: millwright-spot-handler
    namespace: millwright-system
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-spot-handler
  namespace: millwright-system
rules:
  - apiGroups:
      - security.openshift.io
    resourceNames:
      - hostnetwork-v2
    resources:
      - securitycontextconstraints
    verbs:
      - use
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright-spot-handler
  namespace: millwright-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: millwright-spot-handler
subjects:
  - kind: ServiceAccount
    name: millwright-spot-handler
    namespace: millwright-system
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/managed-by: millwright
    app.kubernetes.io/name: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: millwright-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/name: millwright
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: millwright
    spec:
      affinity:
{{- if (not .Values.hiddenControlPlane) }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: node-role.kubernetes.io/control-plane
                    operator: Exists
              - matchExpressions:
                  - key: node-role.kubernetes.io/master
                    operator: Exists
{{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - podAffinityTerm:
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/component: controller
                    app.kubernetes.io/name: millwright
                topologyKey: kubernetes.io/hostname
              weight: 100
      automountServiceAccountToken: true
      containers:
        - args:
            - controller
            - "--every-node"
{{- if .Values.ipv6 }}
            - "--status-listen=[::]:8797"
{{- end }}
{{- if (not .Values.ipv6) }}
            - "--status-listen=0.0.0.0:8797"
{{- end }}
{{- if .Values.jsonLogs }}
            - "--log-format=json"
{{- end }}
          image: {{ .Values.image | quote }}
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /healthz
              port: status
            periodSeconds: 10
            timeoutSeconds: 5
          name: millwright
          ports:
            - containerPort: 8797
              name: status
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /readyz
              port: status
            periodSeconds: 3
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "5m"
              memory: "64Mi"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
      enableServiceLinks: false
{{- if .Values.imagePullSecret }}
      imagePullSecrets:
        - name: {{ .Values.imagePullSecret | quote }}
{{- end }}
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: millwright-controller
      terminationGracePeriodSeconds: 10
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/master
          operator: Exists
        - effect: NoExecute
          key: node.kubernetes.io/not-ready
          operator: Exists
          tolerationSeconds: 120
        - effect: NoExecute
          key: node.kubernetes.io/unreachable
          operator: Exists
          tolerationSeconds: 120
        - effect: NoSchedule
          key: node.kubernetes.io/unschedulable
          operator: Exists
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/managed-by: millwright
    app.kubernetes.io/name: millwright
    millwright.dev/installed: "true"
  name: millwright-controller
  namespace: millwright-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/name: millwright
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/managed-by: millwright
    app.kubernetes.io/name: millwright
    millwright.dev/installed: "true"
  name: millwright-webhook
  namespace: millwright-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: webhook
      app.kubernetes.io/name: millwright
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/name: millwright
    spec:
      affinity:
{{- if (not .Values.hiddenControlPlane) }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: node-role.kubernetes.io/control-plane
                    operator: Exists
              - matchExpressions:
                  - key: node-role.kubernetes.io/master
                    operator: Exists
{{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - podAffinityTerm:
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/component: webhook
                    app.kubernetes.io/name: millwright
                topologyKey: kubernetes.io/hostname
              weight: 100
      automountServiceAccountToken: true
      containers:
        - args:
            - webhook
{{- if .Values.ambientCredentials }}
            - "--ambient-credentials"
{{- end }}
{{- if .Values.ipv6 }}
            - "--listen=[::]:9443"
{{- end }}
{{- if (not .Values.ipv6) }}
            - "--listen=0.0.0.0:9443"
{{- end }}
            - "--tls-cert=/etc/millwright/tls/tls.crt"
            - "--tls-key=/etc/millwright/tls/tls.key"
{{- if .Values.ipv6 }}
            - "--status-listen=[::]:8796"
{{- end }}
{{- if (not .Values.ipv6) }}
            - "--status-listen=0.0.0.0:8796"
{{- end }}
{{- if .Values.jsonLogs }}
            - "--log-format=json"
{{- end }}
          image: {{ .Values.image | quote }}
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /healthz
              port: status
            periodSeconds: 10
            timeoutSeconds: 5
          name: millwright
          ports:
            - containerPort: 8796
              name: status
            - containerPort: 9443
              name: https
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /readyz
              port: status
            periodSeconds: 3
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "5m"
              memory: "64Mi"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - mountPath: /etc/millwright/tls
              name: tls
              readOnly: true
      enableServiceLinks: false
{{- if .Values.imagePullSecret }}
      imagePullSecrets:
        - name: {{ .Values.imagePullSecret | quote }}
{{- end }}
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: millwright-webhook
      terminationGracePeriodSeconds: 10
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/master
          operator: Exists
        - effect: NoExecute
          key: node.kubernetes.io/not-ready
          operator: Exists
          tolerationSeconds: 120
        - effect: NoExecute
          key: node.kubernetes.io/unreachable
          operator: Exists
          tolerationSeconds: 120
      volumes:
        - name: tls
          secret:
            items:
              - key: tls.crt
                path: tls.crt
              - key: tls.key
                path: tls.key
            secretName: webhook-tls
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/managed-by: millwright
    app.kubernetes.io/name: millwright
    millwright.dev/installed: "true"
  name: millwright-webhook
  namespace: millwright-system
spec:
  ports:
    - name: https
      port: 443
      targetPort: https
  selector:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: millwright
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/managed-by: millwright
    app.kubernetes.io/name: millwright
    millwright.dev/installed: "true"
  name: millwright-agent
  namespace: millwright-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/name: millwright
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/name: millwright
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: kubernetes.io/os
                    operator: NotIn
                    values:
                      - windows
                  - key: eks.amazonaws.com/compute-type
                    operator: NotIn
                    values:
                      - fargate
                  - key: eks.amazonaws.com/compute-type
                    operator: NotIn
                    values:
                      - auto
                  - key: type
                    operator: NotIn
                    values:
                      - virtual-kubelet
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  k8s-app: machine-config-daemon
              namespaces:
                - openshift-machine-config-operator
              topologyKey: kubernetes.io/hostname
      automountServiceAccountToken: false
      containers:
        - args:
            - agent-service
            - idle
          image: {{ .Values.image | quote }}
          name: millwright
          resources:
            requests:
              cpu: "5m"
              memory: "8Mi"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
      enableServiceLinks: false
      hostNetwork: true
      hostPID: true
{{- if .Values.imagePullSecret }}
      imagePullSecrets:
        - name: {{ .Values.imagePullSecret | quote }}
{{- end }}
      initContainers:
        - args:
            - agent-service
            - install
            - "--root=/host"
{{- if .Values.jsonLogs }}
            - "--json-logs"
{{- end }}
          env:
            - name: PATH
              value: /usr/sbin:/usr/bin:/sbin:/bin
            - name: SYSTEMD_IGNORE_CHROOT
              value: "1"
          image: {{ .Values.image | quote }}
          name: service
          resources:
            requests:
              cpu: "5m"
              memory: "16Mi"
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
            runAsGroup: 0
            runAsNonRoot: false
            runAsUser: 0
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - mountPath: /host
              name: host
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: millwright-agent
      terminationGracePeriodSeconds: 10
      tolerations:
        - operator: Exists
      volumes:
        - hostPath:
            path: /
            type: Directory
          name: host
  updateStrategy:
    rollingUpdate:
      maxUnavailable: "10%"
{{- if .Values.configServer }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/component: server
    app.kubernetes.io/managed-by: millwright
    app.kubernetes.io/name: millwright
    millwright.dev/installed: "true"
  name: millwright-server
  namespace: millwright-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: server
      app.kubernetes.io/name: millwright
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
        app.kubernetes.io/name: millwright
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: node-role.kubernetes.io/control-plane
                    operator: Exists
              - matchExpressions:
                  - key: node-role.kubernetes.io/master
                    operator: Exists
      automountServiceAccountToken: true
      containers:
        - args:
            - server
{{- if .Values.apiServer }}
            - "--bootstrap-account=millwright-system/node-bootstrapper"
            - {{ print "--api-server=" .Values.apiServer | quote }}
{{- end }}
{{- if .Values.ipv6 }}
            - "--listen=[::]:22623"
{{- end }}
{{- if (not .Values.ipv6) }}
            - "--listen=0.0.0.0:22623"
{{- end }}
            - "--tls-cert=/etc/millwright/tls/tls.crt"
            - "--tls-key=/etc/millwright/tls/tls.key"
{{- if .Values.ipv6 }}
            - "--status-listen=[::]:8798"
{{- end }}
{{- if (not .Values.ipv6) }}
            - "--status-listen=0.0.0.0:8798"
{{- end }}
{{- if .Values.jsonLogs }}
            - "--log-format=json"
{{- end }}
          image: {{ .Values.image | quote }}
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /healthz
              port: status
            periodSeconds: 10
            timeoutSeconds: 5
          name: millwright
          ports:
            - containerPort: 8798
              name: status
            - containerPort: 22623
              name: https
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /readyz
              port: status
            periodSeconds: 3
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "5m"
              memory: "64Mi"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - mountPath: /etc/millwright/tls
              name: tls
              readOnly: true
      enableServiceLinks: false
      hostNetwork: true
{{- if .Values.imagePullSecret }}
      imagePullSecrets:
        - name: {{ .Values.imagePullSecret | quote }}
{{- end }}
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: millwright-server
      terminationGracePeriodSeconds: 10
      tolerations:
        - operator: Exists
      volumes:
        - name: tls
          secret:
            items:
              - key: tls.crt
                path: tls.crt
              - key: tls.key
                path: tls.key
            secretName: config-server-tls
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 1
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: aws
    app.kubernetes.io/managed-by: millwright
    app.kubernetes.io/name: millwright
    millwright.dev/installed: "true"
  name: millwright-aws
  namespace: millwright-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: aws
      app.kubernetes.io/name: millwright
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/component: aws
        app.kubernetes.io/name: millwright
    spec:
      affinity:
{{- if (not .Values.hiddenControlPlane) }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: node-role.kubernetes.io/control-plane
                    operator: Exists
              - matchExpressions:
                  - key: node-role.kubernetes.io/master
                    operator: Exists
{{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - podAffinityTerm:
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/component: aws
                    app.kubernetes.io/name: millwright
                topologyKey: kubernetes.io/hostname
              weight: 100
      automountServiceAccountToken: true
      containers:
        - args:
{{- if .Values.ambientCredentials }}
            - "--ambient-credentials"
{{- end }}
{{- if .Values.ipv6 }}
            - "--status-listen=[::]:8799"
{{- end }}
{{- if (not .Values.ipv6) }}
            - "--status-listen=0.0.0.0:8799"
{{- end }}
{{- if .Values.jsonLogs }}
            - "--log-format=json"
{{- end }}
          command:
            - /usr/bin/millwright-aws
{{- if (not .Values.ambientCredentials) }}
          env:
            - name: AWS_EC2_METADATA_DISABLED
              value: "true"
{{- end }}
          image: {{ .Values.image | quote }}
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /healthz
              port: status
            periodSeconds: 10
            timeoutSeconds: 5
          name: millwright
          ports:
            - containerPort: 8799
              name: status
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /readyz
              port: status
            periodSeconds: 3
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "5m"
              memory: "64Mi"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - mountPath: /var/run/secrets/openshift/serviceaccount
              name: web-identity
              readOnly: true
      enableServiceLinks: false
{{- if .Values.imagePullSecret }}
      imagePullSecrets:
        - name: {{ .Values.imagePullSecret | quote }}
{{- end }}
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: millwright-aws
      terminationGracePeriodSeconds: 10
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/master
          operator: Exists
        - effect: NoExecute
          key: node.kubernetes.io/not-ready
          operator: Exists
          tolerationSeconds: 120
        - effect: NoExecute
          key: node.kubernetes.io/unreachable
          operator: Exists
          tolerationSeconds: 120
      volumes:
        - name: web-identity
          projected:
            sources:
              - serviceAccountToken:
                  audience: openshift
                  expirationSeconds: 3600
                  path: token
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata:
  annotations:
    helm.sh/hook: post-install,post-upgrade
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: machine-api-termination-handler
  namespace: openshift-machine-api
spec:
  nodeStartupTimeout: "0"
  selector:
    matchLabels:
      machine.openshift.io/interruptible-instance: ""
  unhealthyConditions:
    - status: "True"
      timeout: "0s"
      type: Terminating
{{- end }}
{{- if (eq .Values.provider "aws") }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/component: spot-handler
    app.kubernetes.io/managed-by: millwright
    app.kubernetes.io/name: millwright
    millwright.dev/installed: "true"
  name: millwright-spot-handler
  namespace: millwright-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: spot-handler
      app.kubernetes.io/name: millwright
  template:
    metadata:
      labels:
        app.kubernetes.io/component: spot-handler
        app.kubernetes.io/name: millwright
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: kubernetes.io/os
                    operator: NotIn
                    values:
                      - windows
                  - key: eks.amazonaws.com/compute-type
                    operator: NotIn
                    values:
                      - fargate
                  - key: eks.amazonaws.com/compute-type
                    operator: NotIn
                    values:
                      - auto
                  - key: type
                    operator: NotIn
                    values:
                      - virtual-kubelet
      automountServiceAccountToken: true
      containers:
        - args:
            - termination-handler
            - "--metadata-endpoint=http://169.254.169.254"
{{- if .Values.jsonLogs }}
            - "--log-format=json"
{{- end }}
          command:
            - /usr/bin/millwright-aws
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: spec.nodeName
          image: {{ .Values.image | quote }}
          name: millwright
          resources:
            requests:
              cpu: "5m"
              memory: "16Mi"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
      enableServiceLinks: false
      hostNetwork: true
{{- if .Values.imagePullSecret }}
      imagePullSecrets:
        - name: {{ .Values.imagePullSecret | quote }}
{{- end }}
      nodeSelector:
        kubernetes.io/os: linux
        machine.openshift.io/interruptible-instance: ""
      priorityClassName: system-node-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: millwright-spot-handler
      terminationGracePeriodSeconds: 10
      tolerations:
        - operator: Exists
  updateStrategy:
    rollingUpdate:
      maxUnavailable: "10%"
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  annotations:
    millwright.dev/issue: ""
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright
webhooks:
  - admissionReviewVersions:
      - v1
    clientConfig:
      service:
        name: millwright-webhook
        namespace: millwright-system
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchConditions:
      - expression: "oldObject == null || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec || has(object.metadata.annotations) && ['millwright.dev/fallbacks', 'millwright.dev/max-age', 'millwright.dev/replace', 'millwright.dev/surge'].exists(key, key in object.metadata.annotations && !(has(oldObject.metadata.annotations) && key in oldObject.metadata.annotations && oldObject.metadata.annotations[key] == object.metadata.annotations[key]))"
        name: spec-changes
      - expression: "request.kind.kind != 'MachineConfigPool' || oldObject == null || ['machineConfigSelector', 'nodeSelector', 'maxUnavailable'].exists(key, key in object.spec && (!(key in oldObject.spec) || object.spec[key] != oldObject.spec[key]))"
        name: pool-settings-change
      - expression: "!(request.kind.kind == 'MachineConfig' && has(object.metadata.annotations) && 'machineconfiguration.openshift.io/generated-by-controller-version' in object.metadata.annotations)"
        name: not-generated
    name: validate.millwright.dev
    rules:
      - apiGroups:
          - machineconfiguration.openshift.io
        apiVersions:
          - v1
        operations:
          - CREATE
          - UPDATE
        resources:
          - machineconfigs
        scope: "*"
      - apiGroups:
          - machineconfiguration.openshift.io
        apiVersions:
          - v1
        operations:
          - CREATE
          - UPDATE
        resources:
          - machineconfigpools
        scope: "*"
      - apiGroups:
          - millwright.dev
        apiVersions:
          - v1alpha1
        operations:
          - CREATE
          - UPDATE
        resources:
          - rolloutpolicies
        scope: "*"
      - apiGroups:
          - millwright.dev
        apiVersions:
          - v1alpha1
        operations:
          - CREATE
          - UPDATE
        resources:
          - nodeconfigs
        scope: "*"
      - apiGroups:
          - machineconfiguration.openshift.io
        apiVersions:
          - v1
        operations:
          - CREATE
          - UPDATE
        resources:
          - kubeletconfigs
        scope: "*"
      - apiGroups:
          - machineconfiguration.openshift.io
        apiVersions:
          - v1
        operations:
          - CREATE
          - UPDATE
        resources:
          - containerruntimeconfigs
        scope: "*"
      - apiGroups:
          - machine.openshift.io
        apiVersions:
          - v1beta1
        operations:
          - CREATE
          - UPDATE
        resources:
          - machines
        scope: "*"
      - apiGroups:
          - machine.openshift.io
        apiVersions:
          - v1beta1
        operations:
          - CREATE
          - UPDATE
        resources:
          - machinesets
        scope: "*"
      - apiGroups:
          - machine.openshift.io
        apiVersions:
          - v1beta1
        operations:
          - CREATE
          - UPDATE
        resources:
          - machinehealthchecks
        scope: "*"
    sideEffects: None
    timeoutSeconds: 5
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  annotations:
    millwright.dev/issue: ""
  labels:
    app.kubernetes.io/managed-by: millwright
    millwright.dev/installed: "true"
  name: millwright
webhooks:
  - admissionReviewVersions:
      - v1
    clientConfig:
      service:
        name: millwright-webhook
        namespace: millwright-system
        path: /mutate
        port: 443
    failurePolicy: Ignore
    name: default.millwright.dev
    rules:
      - apiGroups:
          - machine.openshift.io
        apiVersions:
          - v1beta1
        operations:
          - CREATE
        resources:
          - machines
        scope: "*"
      - apiGroups:
          - machine.openshift.io
        apiVersions:
          - v1beta1
        operations:
          - CREATE
        resources:
          - machinesets
        scope: "*"
    sideEffects: None
    timeoutSeconds: 5
