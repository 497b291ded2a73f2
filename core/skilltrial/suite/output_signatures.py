"""How each text that skilltrial writes begins. Signatures stay here for as long as a release's files may be around."""

import re


def _json(*tokens: str) -> str:
    """A pattern for a JSON document that opens with these tokens, however it is indented."""
    return r"\s*".join(tokens)


def _headings(*names: str) -> str:
    """A pattern for the first row of a table. Where the terminal has only ASCII, bars divide its columns."""
    return "[ |]*" + "[ |]+".join(map(re.escape, names))


def _csv_headings(names: str) -> str:
    return ",".join(f'"?{name}"?' for name in names.split())


TEXT = r'"(?:[^"\\\n]|\\.)*+"'
# Other fields may stand before the one that tells a document from those of other tools.
MORE_FIELDS = r"[^\0]{0,2000}?"
SKILL_ROW = _json(r"\{", '"skills":', r"\[", r"\{", r'(?:"format": ?\d+,)?', f'"name": ?{TEXT},')

# Each signature matches from the start of a line.
SIGNATURES = {
    "an HTML report": (
        r"<!doctype html>\n(?:<(?:html|meta) .*\n){1,10}<title>(?:Skill Lift: |Routing and improvements<)"
    ),
    "a Markdown report": (
        r"# Skill Lift: .*\n\n(?:> \*\*Note:\*\* |\*\*Gate (?:passed|failed|undecided)\.|## Ranking for "
        r"|## Not finished\n|## .*\n\n\*\*Lift |### (?:Not tested|Frozen)\n|Scores and lift are in points)"
    ),
    "a Markdown report of studies": r"# Routing and improvements\n\n(?:> \*\*Note:\*\* |## (?:Routing|Improvement): )",
    "a JSON report": _json(r"\{", r'"format": ?\d+,', r'"caveats": ?\['),
    "a JUnit report": r'(?:<\?xml [^>\n]*>\s*)?<testsuites name="skilltrial"',
    "a CSV report": _csv_headings("skill agent model phase verdict lift low high"),
    "a CSV report of trials": _csv_headings("skill agent model case attempt arm score skill_loaded"),
    "a report in NVIDIA's format": _json(r"\{", r'"schema_version": ?\d+,', r'"source": ?"skilltrial[" ]'),
    "the summary of an agentskills workspace": _json(
        r"\{",
        '"metadata":',
        r"\{",
        f'"skill": ?{TEXT},',
        f'"agent": ?{TEXT},',
        f'"model": ?(?:{TEXT}|null),',
        '"synthetic":',
    ),
    "findings in SARIF": _json(
        r"\{",
        rf'"\$schema": ?{TEXT},',
        f'"version": ?{TEXT},',
        '"runs":',
        r'[^\0]{0,100}?"driver":',
        r"\{",
        '"name": ?"skilltrial"',
    ),
    "a generated dataset": _json(
        r"\{",
        f'"skill_name": ?{TEXT},',
        '"evals":',
        r"\[",
        r"\{",
        r'"id": ?"[a-z]+-\d+",',
        '"bucket": ?"[a-z]+",',
        f'(?:"generated": ?{TEXT},)?',
        '"should_trigger":',
    ),
    "results": _headings("Skill", "Agent", "Verdict", "Lift [95%]"),
    "the results of trigger sets": _headings("Skill", "Agent", "Verdict", "Recall [95%]"),
    "results in JSON": _json(
        r"\{",
        '"results":',
        r"\[",
        r"\{",
        f'"skill": ?{TEXT},',
        f'"agent": ?{TEXT},',
        MORE_FIELDS + r'"plannedPairs": ?\d',
    ),
    "the scores of cases": r"(?:Skill +Agent +)?Case +(?:With +Without|New +Old) +Loaded",
    "the scores of cases in JSON": _json(
        r"\{", '"cases":', r"\[", r"\{", f'"skill": ?{TEXT},', MORE_FIELDS + r'"run": ?"[0-9a-f]+",', '"scores":'
    ),
    "a trial": r"Case .{1,300}, attempt \d+: [a-z ]+ \(.{1,64}@[0-9a-f]{8}, ",
    "a trial in JSON": _json(r"\{", '"run": ?"[0-9a-f]+",', f'"skill": ?{TEXT},', MORE_FIELDS + '"cause":'),
    "an agent's steps": r"\[.{1,500} #\d+, [a-z ]{10,20}\] (?:says\n|calls |scores |is )",
    "a plan": _headings("Skill", "Cases", "Negatives", "Outcome", "Usage"),
    "a plan in JSON": _json(
        SKILL_ROW, f'"path": ?{TEXT},', r'"cases": ?\d+,', r'"negatives": ?\d+,', '"outcomeChecks":'
    ),
    "a comparison": _headings("Run", "Skill", "Agent", "Verdict", "Lift [95%]"),
    "a comparison in JSON": _json(r"\{", '"first":', r"\{", f'"run": ?{TEXT},', '"skillDigest":'),
    "findings": (
        r"(?:\S.{0,100} \(.{1,500}\): (?:passed|failed|incomplete)(?:, quality \d+/100)?\n"
        r"(?:  (?:error  |warning|advice |ignored) .+:\d+: [\w-]+/|  not run |\n[\d,]+ of [\d,]+ skills? passed\.)"
        r"|[\d,]+ of [\d,]+ skills? passed\. Findings: )"
    ),
    "findings in JSON": _json(SKILL_ROW, f'"path": ?{TEXT},', '"passed": ?(?:true|false),', '"incomplete":'),
    "a list of runs": r"[0-9a-f]{6,20}  \d{4}-\d\d-\d\d \d\d:\d\d  .{1,64}@[0-9a-f]{8}  ",
    "a list of runs in JSON": _json(r"\{", '"runs":', r"\[", r"\{", '"run": ?"[0-9a-f]+",', '"planned":'),
    "a routing": r"Skills under .{1,500}, the worst first:\n" + _headings("Skill", "Prompts", "Recall"),
    "a routing in JSON": _json(r"\{", r'"format": ?\d+,', f'"origin": ?{TEXT},', '"resource":'),
    "an improvement": r"Changes tried:\n" + _headings("Round", "Outcome", "Pairs"),
    "an improvement in JSON": _json(
        r"\{", r'"format": ?\d+,', f'"skill": ?{TEXT},', f'"agent": ?{TEXT},', MORE_FIELDS + '"gainOnSimilarTasks":'
    ),
    "a patch": r"A patch from `skilltrial improve`\.\n",
    "a bill": r"(?:(?:Month|Day|Namespace|Model|Skill|Role)[ |]+){0,6}" + _headings("Calls", "Tokens in", "Tokens out"),
    "a bill in JSON": _json(r"\{", f'"since": ?(?:{TEXT}|null),', f'"until": ?(?:{TEXT}|null),', '"rows":'),
    "a bill in CSV": r'"?since"?,"?until"?,[a-z",]{0,80}calls"?,"?unpriced_calls',
    "the output of bless": r"Wrote .*blessed\.json; commit it\.",
    "the output of bless in JSON": _json(r"\{", '"files":', r"\[", r'"[^"\n]*blessed\.json"'),
    "the output of generate": (
        r"\S.{0,63}: (?:wrote \d+ cases? to .*\. (?:Review (?:it|them)|Fill (?:it|them) in)|EVAL\.md guides only)"
    ),
    "the output of generate in JSON": _json(
        SKILL_ROW, f'"path": ?{TEXT},', f'"file": ?(?:{TEXT}|null),', r'"cases": ?\d+,', '"problem":'
    ),
    "the output of doctor": r"(?:ok  |warn|fail)  sandbox {6}\S",
    "the output of doctor in JSON": _json(
        r"\{", '"checks":', r"\[", r"\{", '"name": ?"sandbox",', '"status": ?"(?:ok|warn|fail)",', '"message":'
    ),
    "the output of prune": r"Nothing is to be pruned\. The store holds |"
    + _headings("Skill", "Runs", "Newest of them"),
    "the output of prune in JSON": _json(
        r"\{", '"applied": ?(?:true|false),', '"runs":', r'\[\s*(?:\],\s*"keptRuns"|\{\s*"skill"):'
    ),
    "the output of backup or restore": r"Copied [\d,]+ objects? \(.{1,20}\) to .*; [\d,]+ objects? \w+ there already",
    "the output of backup or restore in JSON": _json(
        r"\{", r'"objects": ?\d+,', r'"bytes": ?\d+,', r'"unchanged": ?\d+', r"\}"
    ),
    "the output of build": (
        r"No skill needs an image\.\n"
        r"|\S.{0,63}: (?:built localhost/skilltrial-|(?:pushed|present) \S+@sha256:[0-9a-f]{64}\n)"
    ),
    "the output of build in JSON": _json(
        SKILL_ROW, f'"path": ?{TEXT},', '"images":', r'\[\s*(?:\],\s*"reason"|\{\s*"content"):'
    ),
    "the output of trust": r"\S.{0,500}?skilltrial\.toml is (?:trusted until it changes|no longer trusted)\.\n",
    "the output of trust in JSON": _json(r"\{", r'"file": ?"[^"\n]*skilltrial\.toml",', '"digest":'),
    "the viewer's address": r'(?:\{"url": ")?http://127\.0\.0\.1:\d+/[\w-]{32}/(?:"\})?\n',
    "the questions of rate": r"\S++ Trial \d+ of \d+ \S++\nTask\n",
    "progress": (
        # Windows PowerShell puts the program's name before the first line of its standard error.
        r"(?:skilltrial(?:\.exe)? : )?(?:Trials [^\n/]{0,200}\d/\d+ \d+:\d\d:\d\d"
        r"|Model: the embedded \S+\. It is small"
        r"|Fetching \S+ \(\d+ MB, once\) from Hugging Face"
        r"|\S+ is \S+, not \S+: `skilltrial doctor --install"
        r"|Created Skill(?:Evaluation|Sweep) \S+/\S+\.\n"
        r"|[\d,]+ trials? (?:came from the store|(?:was|were) stored by an earlier release)"
        r"|\S.{0,63}: changed since the last run: "
        r"|\S.{0,300}: [\d,]+ prompts?, with [\d,]+ skills? installed\.\n"
        r"|Cases: \d+ for training, \d+ for validation, \d+ sealed\.\n"
        r"|1\. Remove the (?:section|file) .{1,500}: (?:kept|not kept|refused), as "
        r"|Another command is measuring the same skills|Resuming the fresh trials that"
        r"|Released \$[\d.,]+ that was held for calls|the store's \S+ is damaged, and"
        r"|Waiting for a command that measures|Only this machine can connect, and only with"
        r"|The run has [\d,]+ such trials: --arm|--files DIR writes its files"
        r"|Fetching the libraries for \w+ into |Classing checks as usage or outcome took "
        r"|Stopping once the calls in flight have settled"
        r"|(?:Interrupted|Stopped)\. Finished (?:trials|ratings) are stored)"
    ),
    "a help text": r"Usage: skilltrial (?:[a-z]+ )?\[OPTIONS\]|skilltrial, version \d",
}
# This matches at the line break before any signature. No output opens with a line that is indented JSON, and passing
# over those first makes the search of a large JSON file cheap.
ANY_SIGNATURE = r'\n(?! ++["{}\]])(?:' + "|".join(SIGNATURES.values()) + ")"
# Lines that skilltrial prints, but that other programs might print too.
COMMON_LINES = re.compile(
    r"(?:(?:skilltrial(?:\.exe)? : )?(?:error:|gate failed:|Note:|Wrote(?!.*; commit it)) .*(?:\n|\Z)"
    r'|\{\s*"(?:runs|files)": \[\]\s*\}|\n)*+'
)
# The archive that `dedup --save` writes opens with its index, which is not compressed.
SAVED_CATALOG = re.compile(rb'PK\x03\x04.{26}index\.npy.{0,300}\{"format":\d+,"model":', re.DOTALL)
