# Pages go to PagerDuty and tickets to Slack. To use another service, change the receiver's body.
templates: [trimtab.tmpl]

route:
  receiver: tickets
  # An alert that has got worse, or a second incident in the same agent, notifies anew.
  group_by: [env, alertname, agent, incident, worsened]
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
        - &by_source # one cause is one incident, however many agents it strikes
          matchers: [alertname = SharedCause]
          group_by: [env, shared, worsened]
          group_wait: 30s # every agent has been heard from by then
        # These wait in case a SharedCause follows, which takes about 20 s.
        - matchers: ['alertname =~ "ScoreDrift|DisturbanceHigh|QualityLow"']
          group_by: [env, agent, incident, worsened] # three views of one fall
          group_wait: 30s
        - matchers: [alertname = ErrorRateHigh]
          group_wait: 30s
    - *by_source
    - matchers: [alertname = LatencyDrift]
      group_wait: 30s
    - matchers: ['alertname =~ "JudgeDrift|ScoresMissing|ScoreDrift"', 'judge !~ "|default"']
      group_by: [env, alertname, judge, worsened]

inhibit_rules:
  # A shared cause speaks for what it explains. A second incident in the agent is still heard.
  - source_matchers: [alertname = SharedCause, severity = page, 'signal =~ "quality|failures"']
    target_matchers: ['alertname =~ "ScoreDrift|DisturbanceHigh|QualityLow"', 'incident = ""']
    equal: [env, agent]
  - source_matchers: [alertname = SharedCause, severity = page, signal = failures, 'shared =~ "model=.*"']
    target_matchers: [alertname = ErrorRateHigh, metric != tools, 'incident = ""']
    equal: [env, agent]
  - source_matchers: [alertname = SharedCause, severity = page, signal = failures, 'shared =~ "tool=.*"']
    target_matchers: [alertname = ErrorRateHigh, metric = tools, 'incident = ""']
    equal: [env, agent]
  # An alert that began in one model's or tool's slice names it, as the shared cause does.
  - source_matchers: [alertname = SharedCause, severity = page, 'signal =~ "quality|failures"']
    target_matchers: [alertname = ScoreDrift]
    equal: [env, agent, shared]
  - source_matchers: [alertname = SharedCause, severity = page, signal = failures]
    target_matchers: [alertname = ErrorRateHigh]
    equal: [env, agent, shared]
  - source_matchers: [alertname = SharedCause, 'signal =~ "latency|failures"']
    target_matchers: [alertname = LatencyDrift, severity = ticket]
    equal: [env, agent]
  # ScoreDrift has the cause, so its symptoms add nothing, even if they come later.
  - source_matchers: [alertname = ScoreDrift, severity = page, 'incident = ""']
    target_matchers: ['alertname =~ "DisturbanceHigh|QualityLow"']
    equal: [env, agent]
  # While Trimtab is not reading, no agent or judge is heard from.
  - source_matchers: ['alertname =~ "Trimtab(Down|NotReady|PartitionUnowned|Lagging)"']
    target_matchers: ['alertname =~ "ScoresMissing|TrafficMissing"']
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
        links: [{text: Silence, href: '{{ template "trimtab.silence" . }}'}]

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
