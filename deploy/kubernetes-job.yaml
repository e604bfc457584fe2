# One repository, on Kubernetes 1.31 or later. Linted, but never run. See docs/schedulers.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ralph
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ralph
spec:
  backoffLimit: 4
  # Two pods must never share the checkout.
  podReplacementPolicy: Failed
  # The first match decides. The rest, such as 130 and 137, resume and count towards backoffLimit.
  podFailurePolicy:
    rules:
      # An eviction or a preemption is no fault of the run.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      # Failed, misconfigured, or stopped with work left: each needs a person, not another pod.
      - action: FailJob
        onExitCodes:
          containerName: ralph
          operator: In
          values: [1, 2, 3]
  template:
    spec:
      restartPolicy: Never
      # After TERM, ralph gives the agent 3 s, and then records where the run stands.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # The default would change every file's mode at each mount.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: clone
          image: &image registry.example.com/ralph:0.1.0
          workingDir: /data
          command: [tini, -g, --, sh, -euc]
          args:
            - |
              mkdir -p home ralph
              if [ -e project/.git ]; then exit 0; fi
              # No settings from the volume, where agents write, while git has the token.
              export HOME=/tmp
              # By way of another name, so that half a clone is never taken for a checkout.
              rm -rf project.partial
              git -c credential.helper="!f() { echo username=x-access-token; echo \"password=\$GIT_TOKEN\"; }; f" \
                clone -- "$REPOSITORY" project.partial
              mv -T project.partial project
          env:
            - name: REPOSITORY
              value: https://git.example.com/team/project.git
            # For a private repository. The agent's container does not get it.
            - name: GIT_TOKEN
              valueFrom:
                secretKeyRef: { name: ralph, key: git-token, optional: true }
          resources: &resources
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 4Gi }
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts: &mounts
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      containers:
        - name: ralph
          image: *image
          workingDir: /data/project
          # The budget covers the whole run, however many pods it takes.
          # In place, since nobody else uses the volume's checkout.
          args: [--resume, --in-place, --agent=claude, --sandbox=landlock, --max-cost=20, --max-time=8h]
          env:
            # Beside the checkout, since a project may not contain it.
            - name: RALPH_HOME
              value: /data/ralph
            # The agent's sessions and the package caches outlive the pod too.
            - name: HOME
              value: /data/home
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: { name: ralph, key: anthropic-api-key }
          terminationMessagePolicy: FallbackToLogsOnError
          resources: *resources
          securityContext: *confined
          volumeMounts: *mounts
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: ralph
        - name: tmp
          emptyDir: {}
