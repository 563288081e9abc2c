# The base of a fleet. An overlay adds the Secret `space`; see space-fleet(8).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: space
labels:
  - pairs:
      app.kubernetes.io/name: space
    includeSelectors: true
resources:
  - namespace.yaml
  - access.yaml
  - nodes.yaml
configMapGenerator:
  - name: space
    files:
      - space.conf
