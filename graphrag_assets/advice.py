"""The advice in a build's messages that names a setting's flag.

A message also holds users' text, such as a file's name, which may look like a flag. So Dagster and Python
reword only these phrases, into run config and keywords (`assets/wording.py`).
"""

from enum import StrEnum


class Advice(StrEnum):
    # Models, endpoints and budgets
    NAME_A_MODEL = "needs a model. Pass --model."
    CLAIMS_NEED_A_MODEL = "claims need a model. Pass --model, or --no-claims"
    IDLE_WITHOUT_A_MODEL = "has no effect without --model, so this is the local method."
    A_MODEL_DOES_BETTER = "They are searchable all the same; --model gives a better graph."
    RESTORE_THE_MODEL = (
        "Put it back, or to replace the model's graph with the local method's, pass --no-model."
    )
    USE_A_HOSTED_EMBEDDER = "Connect once, set HF_HOME to a cache that holds it, or pass --embedding-model."
    CONFIRM_THE_ENDPOINT = (
        "Correct the environment, or to send the documents' text there, pass --set base_url=URL."
    )
    CHOOSE_THE_ENDPOINT = "To say where it is served, pass --set base_url=URL."
    NAME_THE_TYPES = "Name them with --entity-types."
    COST_NEEDS_A_PRICE = "--max-cost needs the price of"
    LIMIT_TOKENS_INSTEAD = "which is unknown. Use --max-tokens, or add"
    RAISE_THE_BUDGET = "Raise --max-tokens or --max-cost."
    CHANGE_MAX_TOKENS = "To change it, pass --max-tokens. To lift it, pass --set max_tokens="
    CHANGE_MAX_COST = "To change it, pass --max-cost. To lift it, pass --set max_cost="
    RETRY_FAILED = "--retry-failed asks again"
    RETRY_EARLIER_FAILURE = "An earlier release tried this; --retry-failed tries again."

    # Batches
    BATCH_IS_IDLE = "--batch has no effect here: no call of this build goes to a model."
    NO_BATCH_CANCELS = "--no-batch would cancel it."
    CALL_LIVE = "To make live calls instead, pass --no-batch."
    EMBED_LIVE = "To make embedding calls live, pass --set batch_embeddings=false."
    RAISE_THE_QUOTA = "Have it raised, or pass --no-batch."
    NAME_THE_DEPLOYMENT = "its batch deployment with --set batch_deployments=MODEL=DEPLOYMENT."

    # Reading the source
    NAME_THE_ENCODING = "Pass --encoding to name its encoding."
    CORRECT_THE_GUESS = "If that is wrong, pass --encoding."
    CORRECT_THE_ENCODING = "Correct --encoding."
    USUAL_ENCODINGS = "Give --encoding a name such as utf-8, utf-16, cp1252 or shift_jis."
    PERHAPS_UTF_16 = "If it is text in UTF-16, pass --encoding."
    MEND_THE_ENCODING = "Mend it, or pass --encoding."
    NAME_THE_TEXT_COLUMN = "Pass --text-column to name the right one."
    NAME_THE_TITLE_COLUMN = "Pass --title-column to name the right one."
    NAME_THE_ID_COLUMN = "Pass --id-column to name the right one."
    PERHAPS_THE_TEXT = "If one of those is the text, pass --text-column."
    UNHIDE_THE_TEXT = "Unhide it, or name it with --text-column."
    CHANGE_AN_ID = "Change one, or pass --id-column."
    FOLLOW_THE_LINK = "To read it, pass --set follow_links=true."
    CONFIRM_EXCLUDE = "Make the two agree, or pass --exclude with the patterns that you want from now on."
    CONFIRM_INCLUDE = "Make the two agree, or pass --include with the patterns that you want from now on."
    CONFIRM_THE_SOURCE = "is right, pass --allow-removals."
    ALLOW_REMOVALS = "To remove those documents, pass --allow-removals."

    # Redoing paid work
    RECLUSTER = "Run `index --recluster` when you can afford new reports."
    REFRESH_REPLIES = "If that was another model, run `index --refresh`."
    REFRESH_VECTORS = "Serve the old one, or run `index --refresh` to embed everything again."
    REFRESH_FILES = (
        "Run again if it was being written. Otherwise run `index --refresh` to read every file afresh."
    )
    REFRESH_READINGS = "The earlier reading is kept until a file changes, or until you run `index --refresh`"
    REFRESH_WORKBOOKS = "change and save the workbook and run `index`, or run `index --refresh`."
    REFRESH_EXTRACTS = "--refresh extracts them, at a cost."
    REFRESH_PARTS_NODES = "An edit of the file or --refresh parts them, and pays for what that changes."
    REFRESH_NAMES = "To pay for an index that has the names, pass --refresh --allow-removals."

    # The evaluation, the cluster and the store
    SKIP_THE_EVALUATION = "To turn it off, pass --set evaluation_questions="
    PUBLISH_UNEVALUATED = "To turn the evaluation off and publish them, pass --set evaluation_questions="
    CHECK_THE_CLUSTER = "Check --ray-address."
    CREATE_THE_BUCKET = "Create it, or correct --store."


def name_the_column(role: str) -> Advice:
    return Advice[f"NAME_THE_{role.upper()}_COLUMN"]
