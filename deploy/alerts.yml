# Prometheus rules for the metrics of `pgrecast monitor --listen`. The job must be named pgrecast.
groups:
  - name: pgrecast
    rules:
      - alert: PgrecastMonitorDown
        expr: up{job="pgrecast"} == 0 or pgrecast_target_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A monitor is down, or cannot read a catalog."
      - alert: PgrecastChangeStuck
        expr: max by (target, id, table, reason) (pgrecast_wait_seconds) > 600
        labels: { severity: warning }
        annotations:
          summary: "The change of {{ $labels.table }} waits for {{ $labels.reason }}."
      - alert: PgrecastChangeUnattended
        expr: max by (target, id, table) (max_over_time(pgrecast_has_worker[15m])) == 0 and max by (target, id, table) (pgrecast_waiting) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Nobody works on the change of {{ $labels.table }}."
      - alert: PgrecastChangeFailed
        expr: max by (target) (delta(pgrecast_changes{state="failed"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A change has failed. `pgrecast status` shows why."
      - alert: PgrecastKeptTablesAtRisk
        expr: max by (target, id, table) (pgrecast_kept * pgrecast_has_error) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The old tables of {{ $labels.table }} show an error, so a revert may fail."
      - alert: PgrecastBacklogGrowing
        expr: max by (target, id, table) (pgrecast_backlog_rows) > 10000000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "More than ten million writes to {{ $labels.table }} await replay."
