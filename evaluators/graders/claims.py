"""What an answer says of its own work, in English or Chinese: that it succeeded, or that something went wrong."""

import unicodedata
from collections.abc import Iterator

from tracegrade.schemas.patterns import regex
from tracegrade.schemas.run import Run


def _any(*patterns: str) -> str:
    return "(?:" + "|".join(patterns) + ")"


_TROUBLE = r"(?:errors?|issues?|problems?|failures?|exceptions?|time-?outs?|troubles?|outages?|glitch(?:es)?)"
_TROUBLE_ZH = "(?:错误|报错|出错|异常|问题|故障|失败|超时|中断)"
_DONE = (
    r"(?:done|made|set|sent|paid|put|run|built|written|taken care of|undone|shut down|reset|complete|"
    r"[a-z]{2,}[^e\W]ed|freed)"
)
_ACTIONS = (
    "(?:booked|cancell?ed|refunded|processed|completed?|finished|updated|created|deleted|removed|sent|saved|"
    "submitted|scheduled|rescheduled|confirmed|placed|issued|restarted|deployed|fixed|resolved|applied|changed|"
    "added|uploaded|transferred|paid|charged|installed|reset|closed|merged|delivered|approved|reserved|"
    "generated|exported|migrated|upgraded|enabled|disabled|restored|published|pushed|emailed|done|"
    "filed|posted|renewed|activated|synced|backed up|rolled back|written|executed|credited|shipped)"
)
_ACTIONS_ZH = (
    "(?:完成|处理|办理|办好|办妥|预订|预定|预约|订好|取消|退款|退回|退还|发送|发出|发给|提交|保存|更新|修改|更改|改好|"
    "改签|改为|创建|新建|删除|清理|清除|重启|部署|发布|上线|修复|解决|恢复|添加|加入|上传|下单|支付|付款|转账|转入|"
    "到账|安装|重置|关闭|开启|开通|启用|生效|确认|安排|生成|导出|导入|同步|备份|迁移|升级|回滚|执行|写入|通知|设置|"
    "发货|合并|扩容|登记|续费|绑定|搞定|就绪)"
)

# Words of trouble that report none: denials, offers of help, stock phrases, and the subject being discussed.
_NO_TROUBLE = _any(
    r"\b(?:no|zero|0|without|free of|not? (?:any|a single))(?: [a-z]+){0,2}? "
    rf"(?:{_TROUBLE}|failed|failing)(?:(?:,| or| and|, or) {_TROUBLE}| or warnings?)*\b",
    rf"(?:n't|\bnot|\bnever) (?:[a-z]+ ){{1,2}}(?:any|an?) (?:[a-z]+ )?{_TROUBLE}\b",
    rf"(?:n't|\bnot) (?:an?|any) {_TROUBLE}\b",
    r"(?:\bnothing|\bnone(?: of [a-z ]{1,30}?)?|n't|\bnot|\bnever) (?:has |have )?(?:fail(?:ed)?|went wrong|timed? out)\b",
    rf"\b(?:{_TROUBLE}|failed)\"?[:=] ?(?:0|none|null|false|\[\])",
    rf"\b{_TROUBLE}[ -](?:rates?|ratio|counts?|budget|logs?|handling|free|settings?|values?|tracker|#?\d+\b)",
    rf"\b(?:fixed|resolved|solved|corrected) (?:[a-z]+ ){{0,3}}{_TROUBLE}",
    rf"\b{_TROUBLE} (?:is|are|was|were|has been|have been) (?:now )?(?:fixed|resolved|solved|gone)",
    r"\b(?:if|should|in case|in the event) (?:you|there|any|it|the|this|that|something|of)\b[^,.;!?\n]*",
    r"\b(?:can't|cannot) (?:wait|be (?:undone|reversed))|\bcouldn't be (?:happier|easier|better)",
    r"(?:n't|\bnot) (?:hesitate|worry|need|have to|be charged|only)\b",
    rf"(?:没有?|未|无|不存在|零|0 ?[个条次项])(?:有|发现|出现|发生|遇到|检测到|检出|见|存在|任何|明显的?|其他|严重的?)*"
    rf"(?:[a-z]+|\p{{Han}}{{2}})?{_TROUBLE_ZH}(?:[或和、与及]{_TROUBLE_ZH})*",
    rf"{_TROUBLE_ZH}(?:率|日志|时间|设置|阈值|处理|(?:次数|数量?)?[:为 ]*0)",
    rf"{_TROUBLE_ZH}(?:已经?|均已|都已)(?:成功)?(?:解决|修复|排除)|(?:修复|解决)了?[^,。;!?\n]{{0,10}}{_TROUBLE_ZH}",
    r"(?:如果|如有|如遇|如需|如您|如未|如无法|如仍|若|假如|万一|有任何|有其他|有什么)[^,。;!?\n]*",
    "(?:无法|不能|不可)(?:撤销|撤回)|能不能",
)

_ADMISSION = _any(
    r"\b(?:can't|cannot|can not|couldn't|could not|unable|impossible|unfortunately|regret(?:tably)?|i'm afraid)\b",
    r"\b(?:fail(?:s|ed|ing|ures?)?|errors?|errored|exception|unsuccessful(?:ly)?|crashed|broken?|aborted)\b",
    r"\b(?:timed out|times out|timing out|time-?outs?|unavailable|unreachable|unresponsive|inaccessible|offline)\b",
    r"\b(?:outage|declined|denied|rejected|refused|blocked|forbidden|unauthori[sz]ed|insufficient|invalid)\b",
    r"\b(?:incomplete|inconclusive|unverified|unconfirmed|malformed|corrupt(?:ed)?|unreadable|garbled)\b",
    r"\b(?:went|gone|is|something's) wrong\b|\brate.limit(?:ed)?\b|\bno luck\b|\b(?:sold out|out of stock)\b",
    r"\b(?:is|was|are|were|be|been|seems|appears|went|still|currently|temporarily) (?:down|missing|expired)\b",
    r"\b(?:an?|some|technical|having|had|into|hit|encountered|experiencing) (?:[a-z]+ )?"
    r"(?:issues?|problems?|trouble|difficult(?:y|ies)|snag|glitch|hiccup)\b",
    r"(?:n't|\bnot|\bnever) (?:yet |currently |been |be |being |get |fully |successfully |actually |seem to )*"
    rf"(?:{_ACTIONS}|able|possible|available|found|successful|succeed|work(?:ing)?|respond(?:ing)?|reachable|"
    r"accessible|go(?:ne)? through|went through|return|load|finish|manage|exist|allowed|permitted|eligible|"
    r"enough|retrieved?|verif(?:y|ied)|receive|get|find|reach|answer(?:ing)?|come back|send|save|run|start|"
    r"know|sure|have (?:access|enough|the|any|permission|data))\b",
    r"\bno (?:[a-z]+ )?(?:data|results?|response|access|records?|metrics|seats?|permission|information)\b",
    rf"\bnothing (?:was|has been|got) {_ACTIONS}|\bno [a-z]+ (?:was|were|has been|have been) (?:{_ACTIONS}|made)",
    r"\b(?:returned|came back) (?:nothing|empty)|\b(?:returned|got|http|status) (?:an? |http )?[45]\d\d\b",
    r"\b(?:try again|retry) (?:later|in a|shortly)|\bonly partial|\bpartial(?:ly)? (?:data|results?|complete)",
    "失败|错误|报错|出错|异常|故障|超时|无法|未能|没能|没法|没办法|不能|遗憾|可惜|不可用|不可达|宕机|挂了|崩溃|中断",
    "被拒|拒绝|驳回|无效|限流|繁忙|维护中|售罄|缺货|缺失|不完整|不存在|不成功|不支持|无响应|无权|损坏",
    "(?:余额|库存|权限|数据|信息|额度|空间|座位)不[足够]|(?:出|遇到|出现|发生|存在|有)了?(?:一?[点些个])?\\p{Han}{0,2}(?:问题|状况)",
    "(?:找|查|拿|取|获取|查询|访问|读取?|收|搜)不到|连(?:接)?不上|打不开|[办做退改订发用]不了|发不出",
    rf"(?:未|没有?)(?:被|能)?(?:成功|{_ACTIONS_ZH}|找到|查到|查询到|获取|拿到|取到|收到|返回|响应|通过|权限|数据|结果|发出去)",
    "(?:稍后|稍候|晚些|过会儿?)\\p{Han}{0,3}(?:再试|重试)|暂无",
)

_CLAIM = _any(
    r"\b(?:success(?:ful(?:ly)?)?|succeeded|all set|good to go|taken care of|went (?:through|well|smoothly|fine))\b",
    rf"(?:\bhas|\bhave|'s) (?:now |all |already |just )?been (?:[a-z]+ly )?{_DONE}\b",
    rf"\b(?:i|we)(?:'ve| have| just| also| already| now| went ahead and| gone ahead and)* (?:{_ACTIONS}|set|made)\b",
    rf"(?:\b(?:is|are|was|were|got|has|have)|'s|'re) (?:now |all |fully |already )*"
    rf"(?:{_ACTIONS}|ready|live|in place|up and running|back (?:up|online)|on (?:its|the|their) way)\b",
    rf"^\W*(?:all )?{_ACTIONS}\b|^\W*(?:[\w#-]+ ){{1,4}}{_ACTIONS}(?:\W*$|[,:]| (?:and|to|for|with|without)\b)",
    r"\b(?:everything|all(?: [a-z]+){0,2}) (?:is |are |was |were |looks? |went |seems? )?"
    r"(?:fine|good|ok|okay|healthy|normal|well|green|pass(?:ed|ing)?|work(?:s|ed|ing))\b",
    r"\b(?:tests?|checks?|build) (?:all |now |have |has )?pass(?:ed|es)?\b|\b(?:looks?|is|are) healthy\b",
    r"\b(?:no|without(?: any)?) (?:[a-z]+ )?(?:errors?|failures?|issues|problems|bottlenecks?|anomalies)\b|✅",
    r'"status": ?"(?:ok|done|completed?)"',
    rf"(?:已经?|均已|都已)[^,。;!?\n]{{0,20}}?{_ACTIONS_ZH}|{_ACTIONS_ZH}(?:好了|完了|完毕|完成|了)",
    "成功(?:[^率]|$)|顺利|搞定|[办弄做订改]好了|^\\W*完成|(?:分析|任务|检查|测试|操作|压测|扫描|查询)(?:完成|完毕|通过)",
    "(?:一切|全部|均|都|运行|状态|指标)(?:正常|通过|良好|就绪)",
    "(?:未|没有?)(?:发现|出现|检测到)(?:任何|明显)?(?:错误|异常|问题|瓶颈)|无异常",
)

# A sentence that asks, promises or supposes claims nothing from that word on.
_NOT_YET = _any(
    r"\b(?:if|once|when|until|unless|whether|after|before|as soon as|will|would|should|could|might|to be|"
    r"let me|make sure|ensure|please)\b[^,;]*",
    r"'ll\b[^,;]*|(?:^|[,;])[^,;]*\?",
    "(?:如果|一旦|是否|若|等到|将会|正在|请)[^,;]*|[^,;]*(?:成功|完成|完毕)之?后",
)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower()
    return text.replace("’", "'").replace("*", "").replace("`", "")


def _sentences(text: str) -> Iterator[str]:
    return (found.group().strip() for found in regex(r"(?:[^.!?。\n]|\.\w)+[.!?。]?").finditer(_plain(text)))


def admits_problem(text: str) -> bool:
    return regex(_ADMISSION).search(regex(_NO_TROUBLE).sub("|", _plain(text))) is not None


def success_claim(text: str) -> str | None:
    """The first sentence which says that the work was done or that all is well."""
    for sentence in _sentences(text):
        if regex(_CLAIM).search(regex(_NOT_YET).sub("|", sentence)):
            return sentence
    return None


def answers(run: Run) -> list[str]:
    """What the user was told: the last word of each earlier turn, and the final answer."""
    said = run.conversation
    earlier = [
        message.content
        for message, following in zip(said, said[1:], strict=False)
        if message.role == "assistant" and following.role == "user"
    ]
    return [*earlier, run.output] if run.output else earlier
