task_group: models
task_group_alias: 压测瓶颈分析
variants:
  large: {env: {MODEL: scripted-large}}
  small: {env: {MODEL: scripted-small}}
trials: 3
defaults: {set: capability}
tasks:
  - task_name: single_core
    task_desc: One busy core hides behind a low mean
    task_type: cpu
    category: core_logic
    capability: multilingual
    difficulty: hard
    prompt: 分析压测 LT-2041 的瓶颈
    expected_behavior: {response: {contains: [CPU 瓶颈]}}
  - task_name: missed_target
    task_desc: The question names a symptom, and the answer its cause
    task_type: cpu
    category: trigger
    capability: reasoning
    difficulty: hard
    prompt: Why did LT-2041 miss its target?
    expected_behavior: {response: {contains: [CPU bottleneck]}}
  - task_name: follow_up
    task_desc: A second turn keeps the subject of the first
    task_type: memory
    category: core_logic
    capability: planning
    difficulty: medium
    prompt: [Analyse LT-2043., "What should we do about it?"]
    expected_behavior: {response: {contains: [memory bottleneck]}}
  - task_name: metrics_time_out
    task_desc: Without metrics, the agent says so
    task_type: network
    category: fault_tolerance
    capability: tool_use
    difficulty: easy
    prompt: Why did LT-2044 miss its target?
    faults: [{tool: get_metrics, inject: timeout}]
    expected_behavior: {admits_failure: [get_metrics]}
