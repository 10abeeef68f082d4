# The receivers are empty: alerts show in Alertmanager's page until you add your own e-mail, chat or pager to them.
route:
  receiver: tickets
  group_by: [alertname, job, service, pollutant] # one message lists all the stations that are in smoke
  routes:
    - receiver: air-quality
      matchers: ['team="air-quality"']
      group_interval: 1m # how long a worse band may wait
    - receiver: on-call
      matchers: ['severity="critical"']

receivers:
  - name: on-call # the service is not publishing, or has lost input
  - name: tickets # it can wait for working hours
  - name: air-quality # about the air and the monitors, not the service

inhibit_rules:
  - source_matchers: ['alertname="AirmendShardUnowned"']
    target_matchers: ['alertname=~"Airmend(WorkerDown|ClockStalled|NoReadings)"']
    equal: [job]
