# Pages go to PagerDuty and tickets to Slack. To use another service, change the receiver's body.
templates: [trimtab.tmpl]

route:
  receiver: tickets
  group_by: [env, alertname, agent, worsened] # so that an alert that has got worse pages anew
  group_wait: 10s # an alert from Trimtab has already waited for its evidence
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [alertname = Watchdog]
      receiver: dead-man
      group_by: [env]
      group_wait: 0s
      group_interval: 30s
      repeat_interval: 1m
    - matchers: [severity = page]
      receiver: pager
      repeat_interval: 4h
      routes:
        # A judge that changes moves every agent that it scores: that is one incident.
        - &by_judge
          matchers: ['judge !~ "|default"']
          group_by: [env, alertname, judge, worsened]
    - *by_judge

inhibit_rules:
  # While Trimtab is not reading, no judge is heard from.
  - source_matchers: ['alertname =~ "Trimtab(Down|NotReady|PartitionUnowned|Lagging)"']
    target_matchers: [alertname = ScoresMissing]
    equal: [env]
  - source_matchers: [alertname = TrimtabDown]
    target_matchers: ['alertname =~ "Trimtab(WorkerDown|PartitionUnowned)"']
    equal: [env]

receivers:
  - name: pager
    pagerduty_configs:
      - routing_key_file: /run/secrets/pagerduty_routing_key
        description: '{{ template "trimtab.pager.description" . }}'
        client: Trimtab
        client_url: "{{ (index .Alerts 0).GeneratorURL }}"
        severity: critical
        class: "{{ .CommonLabels.alertname }}"
        details:
          firing: '{{ template "trimtab.pager.details" .Alerts.Firing }}'
          resolved: '{{ template "trimtab.pager.details" .Alerts.Resolved }}'

  - name: tickets
    slack_configs:
      - api_url_file: /run/secrets/slack_webhook_url
        send_resolved: true
        color: '{{ if eq .Status "firing" }}warning{{ else }}good{{ end }}'
        title: '{{ template "trimtab.slack.title" . }}'
        title_link: "{{ (index .Alerts 0).GeneratorURL }}"
        fallback: '{{ template "trimtab.slack.title" . }}'
        text: '{{ template "trimtab.slack.text" . }}'

  # Give it the address of a service that pages you when it is NOT called for five minutes.
  - name: dead-man
    # webhook_configs: [{url: "https://heartbeat.example/your-check", send_resolved: false}]
