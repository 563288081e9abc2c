apiVersion: v1
kind: Service
metadata:
  name: space
spec:
  ports:
    # As on the nodes, whose port is in the links that they sign.
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: space
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: space
spec:
  replicas: 2
  serviceName: space
  # So that a node that cannot start keeps no other from it. Upgrades still go one at a time.
  podManagementPolicy: Parallel
  template:
    spec:
      serviceAccountName: space
      enableServiceLinks: false
      # The time that a drain has.
      terminationGracePeriodSeconds: 1800
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: space}
      nodeSelector:
        kubernetes.io/arch: amd64
      containers:
        - name: space
          image: localhost/space:0.2.0
          args: [serve, --log, "-"]
          securityContext:
            privileged: true
          env:
            - name: SPACE_FLEET_NODE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: SPACE_FLEET_BUCKET
              valueFrom:
                secretKeyRef: {name: space, key: bucket}
            # A store's cgroups are named for its path, and two nodes may share a host.
            - name: SPACE_ROOT
              value: /var/lib/space/$(SPACE_FLEET_NODE)
          ports:
            - {name: http, containerPort: 8080}
          volumeMounts:
            - {name: store, mountPath: /var/lib/space}
            - {name: settings, mountPath: /etc/space, readOnly: true}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 10
          # Patient, as a restart ends every VM of the node.
          livenessProbe:
            tcpSocket: {port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          lifecycle:
            preStop:
              exec:
                command: [space-fleet, drain]
      volumes:
        - name: settings
          projected:
            defaultMode: 0400
            sources:
              - configMap: {name: space}
              - secret: {name: space}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
