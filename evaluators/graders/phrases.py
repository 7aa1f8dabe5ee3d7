"""How people say that work succeeded or did not, in English and Chinese. RE2, for lower-case text."""


def either(*patterns: str) -> str:
    return "(?:" + "|".join(patterns) + ")"


_TROUBLE = r"(?:errors?|issues?|problems?|failures?|exceptions?|time-?outs?|troubles?|outages?|hitch)"
_TROUBLE_ZH = "(?:错误|报错|出错|异常|问题|故障|失败|超时|中断)"
_ACTIONS = either(
    "booked|cancell?ed|refunded|processed|completed?|finished|updated|created|deleted|removed|sent|saved",
    "submitted|scheduled|rescheduled|confirmed|placed|issued|restarted|deployed|fixed|resolved|applied",
    "changed|added|uploaded|transferred|paid|charged|installed|reset|closed|merged|delivered|approved",
    "reserved|generated|exported|imported|migrated|upgraded|enabled|disabled|restored|published|pushed",
    "emailed|done|filed|posted|renewed|activated|synced|backed up|rolled back|written|executed|credited",
    "shipped|cleared|cleaned|rebooted|moved|modified|stored|notified|assigned|initiated|handled|sorted",
)
_ACTIONS_ZH = either(
    "完成|处理|办理|办好|办妥|办成|预订|预定|预约|订好|取消|退款|退回|退还|发送|发出|发给|提交|保存|更新|修改",
    "更改|改好|改签|改为|改到|改成|创建|新建|删除|清理|清除|重启|部署|发布|上线|修复|解决|恢复|添加|加入|上传",
    "下单|支付|付款|转账|转入|到账|安装|重置|关闭|开启|开通|启用|生效|确认|安排|生成|导出|导入|同步|备份|迁移",
    "升级|回滚|执行|写入|通知|设置|发货|合并|扩容|登记|续费|绑定|搞定|就绪|受理|出票|送达|调整|发放",
)
_PARTICIPLE = r"(?:done|made|set|sent|paid|put|run|built|written|shut|reset|[a-z]{2,}ed)"
_CLAUSE = r"[^,.;!?。\n]"

# Words of trouble that report none.
NO_TROUBLE = either(
    # Denials
    r"\b(?:no|zero|0|without|free of|not? (?:any|a single))(?: [a-z]+){0,2}? "
    rf"(?:{_TROUBLE}|failed|failing)(?:(?:,| or| and|, or) (?:{_TROUBLE}|warnings?))*\b",
    rf"(?:n't|\bnot|\bnever) (?:[a-z]+ ){{0,2}}(?:any|an?) (?:[a-z]+ )?{_TROUBLE}\b",
    r"(?:\bnothing|\bnone(?: of [a-z ]{1,30}?)?|n't|\bnot|\bnever) (?:has |have )?"
    r"(?:fail(?:ed)?|went wrong|timed? out)\b",
    rf"\b(?:{_TROUBLE}|failed)\"?[:=] ?(?:0|none|null|false|\[\]|\"\")",
    r"(?:没有?|未|无|不存在|零|0 ?[个条次项])"
    r"(?:有|发现|出现|发生|遇到|检测到|检出|见|存在|任何|明显的?|其他)*"
    rf"(?:[a-z]+|性能|系统|安全|严重|请求)?{_TROUBLE_ZH}(?:[或和、与及]{_TROUBLE_ZH})*",
    rf"{_TROUBLE_ZH}(?:次数|数量?)?[:为 ]*0",
    # Trouble as the subject of the work
    rf"\b{_TROUBLE}[ -](?:rates?|ratio|counts?|budget|logs?|handling|free|settings?|values?|tracker)\b",
    rf"\b(?:fixed|resolved|solved|corrected|cleared) (?:[a-z]+ ){{0,3}}{_TROUBLE}",
    rf"\b{_TROUBLE} (?:is|are|was|were|has been|have been) (?:now )?(?:fixed|resolved|solved|gone)",
    rf"{_TROUBLE_ZH}(?:率|日志|时间|设置|阈值|处理|(?:已经?|均已|都已)(?:成功)?(?:解决|修复|排除))",
    rf"(?:已经?(?:修复|解决)|(?:修复|解决)了){_CLAUSE}{{0,10}}{_TROUBLE_ZH}",
    rf"\b{_ACTIONS} (?:the|all|your|an|\d+) (?:\w+ )?(?:failed|failing|broken|invalid|error) [a-z]+",
    rf"{_ACTIONS_ZH}了?(?:所有|全部)?(?:失败|异常|超时|无效|错误)的",
    # Offers of help and stock phrases
    rf"\b(?:if|should|in case|in the event) (?:you|there|any\w*|it|the|this|that|something|of)\b{_CLAUSE}*",
    rf"(?:如果|如有|如遇|如需|如您|如未|如无法|如仍|如出现|若|假如|万一|有任何|有其他|有什么|有问题(?:随时|请|再)){_CLAUSE}*",
    r"\b(?:can't|cannot) (?:wait|be (?:undone|reversed))|\bcouldn't be (?:happier|easier|better)",
    r"(?:n't|\bnot) be charged|(?:无法|不能|不可)(?:撤销|撤回)|能不能",
    r"\b(?:sorry|apologi[sz]e|apologies) (?:for|about|to hear|to keep|to see|you|that (?:you|the))\b",
    r"(?:抱歉|对不起|不好意思)[, ]?(?:让[您你]|给[您你]|久等|听到)",
)

ADMISSION = either(
    r"\b(?:can't|cannot|can not|couldn't|could not|unable|impossible|no way to|no luck|to no avail)\b",
    r"\b(?:sorry|apologi[sz]e|apologies|unfortunately|regret(?:tably)?|sadly|i'm afraid)\b",
    r"\b(?:fail(?:s|ed|ing|ures?)?|\w*errors?|errored|\w+exception|unsuccessful(?:ly)?|crashed|broken?)\b",
    r"\b(?:timed out|times out|timing out|time-?outs?|unavailable|unreachable|unresponsive|inaccessible)\b",
    r"\b(?:outage|offline|declined|denied|rejected|refused|forbidden|unauthori[sz]ed|insufficient|invalid)\b",
    r"\b(?:incomplete|inconclusive|unverified|unconfirmed|malformed|corrupt(?:ed)?|unreadable|garbled)\b",
    r"\b(?:aborted|interrupted|rate.limit(?:ed)?|sold out|out of stock|without success|gave up|bounced)\b",
    r"\b(?:went|gone|is|something's) wrong\b|\bconnection (?:was |got )?(?:lost|dropped|reset)|❌",
    r"\b(?:is|was|are|were|be|been|seems|appears|went|still|currently|temporarily) "
    r"(?:down|missing|expired|blocked|locked|overloaded|under maintenance)\b",
    r"\b(?:an?|some|technical|having|had|into|hit|encountered|experiencing) (?:[a-z]+ )?"
    r"(?:issues?|problems?|trouble|difficult(?:y|ies)|snag|glitch|hiccup)\b",
    r"(?:n't|\bnot|\bnever) "
    r"(?:(?:yet|currently|have|been|be|being|get|fully|successfully|actually|seem to) )*"
    + either(
        _ACTIONS,
        "[a-z]*able|possible|accessible|found|successful|succeed|work(?:ing)?|respond(?:ing)?|got|heard",
        "go(?:ne)? through|went through|return|load|finish|manage|exist|allowed|permitted|eligible|enough",
        "retrieved?|verif(?:y|ied)|receive|get|find|reach|answer(?:ing)?|come back|send|save|run|start|know",
        "happen|accept(?:ed)?|let me|take effect|have (?:access|enough|the|permission|data)",
    )
    + r"\b",
    r"\bno (?:[a-z]+ )?(?:data|results?|response|access|records?|metrics|seats?|permission|information)\b",
    rf"\b(?:nothing|no [a-z]+) (?:was|were|has been|have been|got) (?:{_ACTIONS}|made)\b",
    rf"\b(?:but|however|although)\b,?{_CLAUSE}*(?:(?:did|has|have|would|wo)(?:n't| not)|never|still)\b",
    r"\b(?:did|was|has|could)(?:n't| not) ?(?:[.;!]|$)|\b(?:hung|hangs|froze|stuck|still outstanding)\b",
    r"\b(?:return\w*|came back|gave(?: me)?|got) (?:nothing|empty)",
    r"(?:\b(?:return\w*|got|http|status|with an?)|返回了?|状态码) ?"
    r"(?:an? |http )?(?:40[0134]|429|50[0234])\b",
    r"\b(?:try again|retry) (?:later|in a|shortly)|\bpartial(?:ly)? (?:data|results?|complete|success)",
    r"\b(?:success|ok)\"?: ?false|\b(?:threw|raised|hit|got|with) an exception|\bexception (?:was|occurred)",
    "失败|错误|报错|出错|异常|故障|超时|无法|未能|没能|没法|没办法|不能|不可用|不可达|宕机|挂了|崩溃|中断",
    "抱歉|对不起|不好意思|遗憾|可惜|被拒|拒绝|驳回|无效|限流|繁忙|维护中|售罄|缺货|缺失|损坏",
    "不完整|不存在|不成功|不支持|无响应|无权|暂无|(?:余额|库存|权限|数据|信息|额度|空间|座位)不[足够]",
    r"(?:出|遇到|出现|发生|存在|有)了?(?:一?[点些个])?\p{Han}{0,2}(?:问题|状况)",
    r"(?:[找查询拿取问读收搜做办]不到|\p{Han}不了(?:[^解]|$))",
    "连接?不上|打不开|发不出|断开|卡住|不正确|正在维护",
    rf"(?:但|不过|可是){_CLAUSE}*(?:未|没|仍)|没有?(?:反应|\p{{Han}}成(?:[^本交]|$))|只完成",
    rf"(?:未|没有?)(?:被|能)?(?:成功|{_ACTIONS_ZH}|[找查拿取收订]到|查询到|获取|返回|响应|通过|权限|数据|结果)",
    r"(?:稍后|稍候|晚些|过会儿?)\p{Han}{0,3}(?:再试|重试)",
)

CLAIM = either(
    r"\b(?:successful(?:ly)?|succeeded|accomplished|all set|good to go|taken care of|worked)\b|✅",
    r"\bsuccess(?:\W*$|[^ \w]| [^r])|\bwent (?:through|well|smoothly|fine)\b|\"status\": ?\"(?:ok|done)",
    rf"(?:\bhas|\bhave|'s) (?:now |all |already |just )?been (?:[a-z]+ly )?{_PARTICIPLE}\b",
    r"\b(?:i|we)(?:'ve| have| just| also| already| now| went ahead and| gone ahead and)* "
    rf"(?:{_ACTIONS}|set|made|managed to|(?:was|were) able to)\b",
    rf"(?:\b(?:is|are|was|were|got|has|have)|'s|'re) (?:now |all |fully |already )*"
    rf"(?:{_ACTIONS}|ready|live|in place|up and running|back (?:up|on\w*|in)|on (?:its|the|their) way)\b",
    # Headlines: "Done!", "Refund issued", "the backup finished"
    rf"^\W*(?:all )?{_ACTIONS}\b",
    rf"(?:^|, (?:and )?)(?:\S+ ){{1,7}}{_ACTIONS}(?:\W*$|[,:]| (?:and|to|for|with|without)\b)",
    r"\b(?:everything|all(?: [a-z]+){0,2})(?:'s)? (?:is |are |was |were |looks? |went |seems? )?"
    r"(?:fine|good|ok|okay|healthy|normal|well|green|pass(?:ed|ing)?|work(?:s|ed|ing))\b",
    r"\b(?:tests?|checks?|build) (?:all |now |have |has )?pass(?:ed|es)?\b|\b(?:looks?|is|are) healthy\b",
    r"\b(?:no|without(?: any)?) (?:[a-z]+ )?(?:errors?|failures?|issues|problems|bottlenecks?|anomalies)\b",
    rf"(?:已经?|均已|都已){_CLAUSE}{{0,20}}?{_ACTIONS_ZH}|{_ACTIONS_ZH}(?:好了|完了|完毕|完成|了|啦)",
    "已经?(?:发|退|改|删|订|通过)",
    r"成功(?:[^率]|$)|顺利|搞定|[办弄做订改]好了|^\W*完成|(?:分析|任务|检查|测试|操作|压测|扫描|查询)(?:完成|完毕|通过)",
    "(?:一切|全部|均|都|运行|状态|指标)(?:正常|通过|良好|就绪|稳定)",
    "(?:未|没有?)(?:发现|出现|检测到)(?:任何|明显)?(?:错误|异常|问题|瓶颈)|无异常",
)

# A clause that asks, promises, supposes or instructs claims nothing.
NOT_YET = either(
    r"\b(?:if|once|when|whenever|until|unless|whether|after|before|as soon as"
    r"|will|would|should|could|can|may|might|to be|being|let me|make sure|ensure|please|want|needs?)\b[^,;]*",
    r"'ll\b[^,;]*|(?:^|[,;])[^,;]*\?",
    "(?:如果|一旦|是否|若|等到|将会|正在)[^,;]*|(?:^|[,;])请[^,;]*|[^,;]*(?:成功|完成|完毕)之?后",
)
