apiVersion: v1
kind: ServiceAccount
metadata:
  name: space
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: space
rules:
  # Who holds each sandbox.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, patch, delete]
  # Where the other nodes are.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [space-shared]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: space
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: space}
subjects:
  - {kind: ServiceAccount, name: space}
---
# The nodes fill this with the hashes of tokens, the limits of scopes, sealed secrets and tags.
apiVersion: v1
kind: Secret
metadata:
  name: space-shared
