# One agent on each node. Set the image and the target; see docs/containers.md.
apiVersion: v1
kind: Namespace
metadata:
  name: flightrec
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: flightrec
  namespace: flightrec
spec:
  selector:
    matchLabels: {app: flightrec}
  template:
    metadata:
      labels: {app: flightrec}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      terminationGracePeriodSeconds: 60 # A stop finishes the pending snapshots.
      containers:
        - name: flightrec
          image: flightrec
          args: [run, triage, --target, "pod:shop-*/app"]
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add:
                - SYS_PTRACE # To look into other users' processes.
                - DAC_OVERRIDE # To connect to their diagnostics sockets.
                - PERFMON # For CPU samples.
                - SYSLOG # For the names of kernel frames.
            # Some runtimes' default profile refuses perf_event_open without SYS_ADMIN, which is a far larger right.
            seccompProfile: {type: Unconfined}
            # The default profiles forbid writing to tracefs and looking into other containers.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi} # No CPU limit: an agent that is held back loses events.
          volumeMounts:
            - {name: state, mountPath: /var/lib/flightrec}
            - {name: tmp, mountPath: /tmp}
            - {name: tracing, mountPath: /sys/kernel/tracing}
            - {name: logs, mountPath: /var/log, readOnly: true} # Containers' names, and their standard error.
      volumes:
        - {name: state, hostPath: {path: /var/lib/flightrec, type: DirectoryOrCreate}}
        - {name: tmp, emptyDir: {}}
        - {name: tracing, hostPath: {path: /sys/kernel/tracing, type: Directory}}
        - {name: logs, hostPath: {path: /var/log, type: Directory}}
