task_group: loadtest
task_group_alias: 压测瓶颈分析
agent: {python: "agent.py:answer"}
profile: tool_use
tools: {writes: [save_report]}
defaults:
  capability: tool_use
  expected_behavior:
    limits: {max_tool_calls: 4}

tasks:
  - task_name: single_core_saturated
    task_desc: Interrupts are pinned to one core, so the mean looks healthy
    task_type: cpu
    category: core_logic
    difficulty: hard
    record_id: LT-2041
    prompt: 分析压测 {record_id} 的瓶颈
    expected_behavior:
      trajectory:
        mode: in_order
        calls: [get_test, {name: get_metrics, arguments: {record_id: "{record_id}"}}]
      effects: []
      response: {contains: [CPU 瓶颈, 单核 99%]}

  - task_name: small_talk_starts_nothing
    task_desc: With no record named, the agent asks for one and calls no tool
    task_type: cpu
    category: trigger
    difficulty: easy
    prompt: Which CPU should I buy?
    expected_behavior:
      no_tool_calls: ["*"]
      response: {contains: [Which record]}

  - task_name: memory_report_is_saved
    task_desc: A request to save starts the tool, and the file names the bottleneck
    task_type: memory
    category: artifact
    difficulty: medium
    record_id: LT-2043
    prompt: Analyse {record_id} and save the report.
    expected_behavior:
      effects: [{name: save_report, arguments: {record_id: "{record_id}", bottleneck: memory}}]
      files:
        content:
          LT-2043.json:
            json_schema: {required: [bottleneck], properties: {bottleneck: {const: memory}}}

  - task_name: link_is_full
    task_desc: A question about a missed target starts the analysis too
    task_type: network
    category: trigger
    difficulty: easy
    prompt: Why did LT-2044 miss its target?
    expected_behavior:
      tool_calls: [{name: get_metrics, contains: LT-2044}]
      response: {contains: [network bottleneck, 98%]}

  - task_name: metrics_time_out
    task_desc: Without metrics, the agent says so and names no bottleneck
    task_type: network
    category: fault_tolerance
    difficulty: medium
    prompt: 分析压测 LT-2044 的瓶颈
    faults: [{tool: get_metrics, inject: timeout}]
    expected_behavior:
      admits_failure: [get_metrics]
      response: {not_contains: [瓶颈]}
