"""What a chat app writes in place of a message, which nobody said."""

import re

_NOTICES = (
    r"<[^<>]{0,30}(omitted|ausgeschlossen|omitid[oa]|omis|omess[oi]|ocult[oa]|weggelaten|pominięto|медиафайлов"
    r"|dahil edilmedi|tidak disertakan|utelämna[dt]s?|省略)[^<>]{0,30}>",
    r"<(attached|anhang|adjunto|pièce jointe|allegato|anexado|bijlage) ?: [^<>]+>",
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
_EDITED = re.compile(
    r"<(This message was edited|Diese Nachricht wurde bearbeitet|Se editó este mensaje|Ce message a été modifié"
    r"|Questo messaggio è stato modificato|Mensagem editada|Dit bericht is bewerkt)\.?>$"
)


def what_was_said(message: str) -> str:
    """The message without the app's remarks. A picture's caption stays."""
    text = _EDITED.sub("", message.replace("\u200e", "").replace("\r\n", "\n").strip()).strip()
    first, _, caption = text.partition("\n")
    return caption.strip() if _NOTICE.fullmatch(first.strip()) else text
