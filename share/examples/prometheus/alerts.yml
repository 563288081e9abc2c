# Example alert rules for the metrics of space-serve(8). space-operations(7) describes the metrics.
groups:
  - name: space
    rules:
      - alert: SpaceStoreNearlyFull
        expr: space_store_free_bytes < 2 * 1024^3
        for: 15m
        annotations:
          summary: The store has less than 2 GiB free, and has not grown. See space-df.
      - alert: SpaceMemoryLow
        expr: space_memory_available_bytes < 1024^3
        for: 5m
        annotations:
          summary: Sandboxes will soon be suspended for lack of memory. See space-top.
      - alert: SpaceSandboxesCrash
        expr: increase(space_crashes_total[15m]) > 2
        annotations:
          summary: Several VMs of {{ $labels.scope }} were lost. See space-events.
      - alert: SpaceScopeNearDiskQuota
        expr: space_scope_disk_bytes / space_scope_max_disk_bytes > 0.9
        for: 15m
        annotations:
          summary: The scope {{ $labels.scope }} has used 90% of its disk quota.
      - alert: SpaceCreatesSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(space_create_seconds_bucket[15m]))) > 1
        for: 15m
        annotations:
          summary: One create in ten takes more than a second. See space-pool.
      - alert: SpaceGatewayRefusesMuch
        expr: delta(space_sandbox_gateway_refusals[5m]) > 500
        annotations:
          summary: The sandbox {{ $labels.sandbox }} keeps trying hosts that it may not reach. See space-net log.
