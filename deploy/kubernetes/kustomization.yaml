# Workers only: bring your own Kafka, Alertmanager and Prometheus. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - workers.yaml
  # - pod-monitor.yaml   # with the Prometheus Operator

images:
  - name: trimtab
    newName: your-registry/trimtab # where you pushed the image
    newTag: 0.1.0 # to change it, follow docs/upgrading.md

# Each gets a hash in its name, so a change restarts the workers one by one.
configMapGenerator:
  - name: trimtab-config
    files: [trimtab.yaml]
  - name: trimtab-options
    literals:
      - TRIMTAB_KAFKA=kafka:9092
      - TRIMTAB_ALERTMANAGER=http://alertmanager:9093 # each replica, with commas between
      - TRIMTAB_EXTERNAL_URL=http://localhost:8470
