"""The audit's checks of each conversation, run in this process."""

from turnloom.audit.conversation import audit_conversation
from turnloom.audit.listing import list_conversations
from turnloom.audit.tally import Tally
from turnloom.loader.dataset import open_dataset


def check(out, only=None, reference=None):
    dataset, tally = open_dataset(out), Tally()
    for listed in list_conversations(dataset, dataset.table("samples")):
        if only in (None, listed.id):
            audit_conversation(dataset, listed, (reference or {}).get(listed.id), tally)
    return tally


def kinds(findings):
    return {finding.kind for finding in findings}
