# An agent beside one service, with no privileges. It needs Kubernetes 1.29; see docs/containers.md.
apiVersion: v1
kind: Pod
metadata:
  name: shop
spec:
  shareProcessNamespace: true # Without it the agent has only the socket in /tmp, and records less.
  terminationGracePeriodSeconds: 60
  securityContext:
    runAsNonRoot: true
    runAsUser: 1654 # The same for both: only its own user may connect to a .NET process.
    runAsGroup: 1654
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: flightrec
      restartPolicy: Always # It starts before the service, and ends after it.
      image: flightrec
      args: [run, triage, --target, Shop]
      env:
        - {name: FLIGHTREC_CONTAINER, value: app}
        - {name: FLIGHTREC_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 256Mi}
      volumeMounts:
        - {name: state, mountPath: /var/lib/flightrec}
        - {name: tmp, mountPath: /tmp}
  containers:
    - name: app
      image: shop
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      resources:
        limits: {cpu: "1", memory: 512Mi}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: state, emptyDir: {}} # It ends with the pod. Add a hook that uploads, or use a persistent volume.
    - {name: tmp, emptyDir: {}}
