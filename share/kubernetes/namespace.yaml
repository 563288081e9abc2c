apiVersion: v1
kind: Namespace
metadata:
  name: space
  labels:
    # A node makes namespaces, cgroups and taps, mounts its store and uses /dev/kvm.
    pod-security.kubernetes.io/enforce: privileged
