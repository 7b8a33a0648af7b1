"""What a chat app writes in place of a message, which nobody said."""

import re

_NOTICES = (
    r"<[^<>]{0,30}(omitted|ausgeschlossen|omitid[oa]|omis|omess[oi]|ocult[oa]|weggelaten|pominięto|медиафайлов"
    r"|dahil edilmedi|tidak disertakan|utelämna[dt]s?|省略)[^<>]{0,30}>",
    r"<\s?(attached|anhang|adjunto|pièce jointe|allegato|anexado|bijlage) ?: [^<>]+>",
    r"(image|video|video note|audio|sticker|gif|contact card|([^\n]{1,200} )?document) omitted",
    r"(bild|video|audio|sticker|gif|dokument) weggelassen|(imagen|video|audio|sticker|gif) omitid[oa]",
    r"[^\n]{1,200}\.\w{2,5} \((file attached|datei angehängt|archivo adjunto|fichier joint|arquivo anexado)\)",
    r"this message (was|has been) deleted( by (an )?admin[^\n]*)?|you deleted this message( as admin)?",
    r"diese nachricht wurde gelöscht|du hast diese nachricht gelöscht",
    r"se eliminó este mensaje|eliminaste este mensaje|este mensaje fue eliminado",
    r"ce message a été supprimé|vous avez supprimé ce message",
    r"questo messaggio è stato eliminato|hai eliminato questo messaggio",
    r"(esta |essa )?mensagem (foi )?apagada|você apagou es[st]a mensagem",
    r"dit bericht is verwijderd|(je|u) hebt dit bericht verwijderd",
    r"данное сообщение удалено|вы удалили данное сообщение",
    r"\[(deleted|removed)\]|missed (group )?(voice|video) call|waiting for this message[^\n]*|live location shared",
    r"messages and calls are end-to-end encrypted[^\n]*|location: https://maps\.google\.com/\S+",
    r"(?!(I|we|just) )[^\n]{1,60} (sent an attachment|unsent a message)|liked a message|reacted \S+ to your message",
    r"pinned a message|joined the server|started a call that lasted [^\n]*",
)
_NOTICE = re.compile(rf"(?:{'|'.join(_NOTICES)})\.?", re.IGNORECASE)
_META_ACTS = re.compile(
    r"'s poll has multiple updates| ((set|cleared) (the|your|\w+ own) nickname"
    r"|named the (group|conversation)|set the (emoji|quick reaction)"
    r"|changed the (group photo|group name|theme|chat theme|chat colors)|created (a poll|the group)|voted for \""
    r"|(started|joined) (a|an|the) (video chat|audio call|call)\.|missed (a|your) (call|video chat)( from .*)?\.$"
    r"|left the group\.|added .* to the group\.|sent (a|an) (link|photo|sticker|GIF|voice message|location)\.$"
    r"|shared a story\.|are now connected on Messenger|waved at |reacted \S+ to your message)"
)
_META_NOTICES = ("This poll is no longer available.", "The video chat ended.", "Video chat ended", "Audio call ended")
_EDITED = re.compile(
    r"<(This message was edited|Diese Nachricht wurde bearbeitet|Se editó este mensaje|Ce message a été modifié"
    r"|Questo messaggio è stato modificato|Mensagem editada|Dit bericht is bewerkt)\.?>$"
)


def what_was_said(message: str) -> str:
    """The message without the app's remarks. A picture's caption stays."""
    text = _EDITED.sub("", message.replace("\u200e", "").replace("\r\n", "\n").strip()).strip()
    first, _, caption = text.partition("\n")
    return caption.strip() if _NOTICE.fullmatch(first.strip()) else text


def is_meta_notice(message: str, sender: str) -> bool:
    """Messenger and Instagram store "Sam named the group Trips." as if Sam had typed it."""
    subjects = (subject for subject in (sender, sender.partition(" ")[0], "You") if message.startswith(subject))
    return message in _META_NOTICES or any(_META_ACTS.match(message, len(subject)) for subject in subjects)
