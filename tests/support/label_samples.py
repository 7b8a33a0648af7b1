"""Fixed samples for the shipped classifiers. A model wrote and labelled them, and no bundle trained on them."""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


HOUSING = {
    "repairs": lines("""
        The boiler has been making a banging noise since Tuesday.
        Water is dripping through the kitchen ceiling.
        Our front door won't shut properly any more.
        Can someone come and look at the oven? It doesn't heat up.
        There's a crack in the bedroom window.
        The toilet keeps running after every flush.
        Half of the sockets in the living room have stopped working.
        The radiator in the hall is leaking onto the carpet.
        The plumber never showed up to fix the shower.
        A cupboard door has come off its hinges.
        The extractor fan is dead and the wall is getting mouldy.
        No hot water again this morning.
    """),
    "rent": lines("""
        Can I pay on the fifth this month instead of the first?
        My standing order went out twice in March.
        Why has the monthly amount gone up by sixty pounds?
        I've lost my job and will be short next month.
        Please send a statement of what I have paid this year.
        Which bank account should the money go to now?
        Your letter says I'm in arrears but I paid last week.
        Is it possible to split the rent between two cards?
        I'd like to set up a direct debit.
        How much do I still owe for February?
        Will there be a late fee if my wages are delayed?
        My housing benefit should be going straight to you.
    """),
    "noise": lines("""
        The people upstairs play music until three every night.
        Next door's dog barks from morning to evening.
        There was another party in flat 6 and nobody could sleep.
        Someone is drilling at midnight, is that allowed?
        I can hear their television through the wall all day.
        The couple below keep shouting at each other.
        Kids are stamping and screaming on the stairs late at night.
        My neighbour practises the drums at six in the morning.
        The bar on the corner is so loud at weekends.
        Doors slam in the corridor all night long.
        Could you ask number 12 to turn the bass down?
        A car alarm wakes the baby every single night.
    """),
    "moving out": lines("""
        I'd like to give my one month's notice.
        Where do I leave the keys on my last day?
        We've bought a house and want to end the tenancy early.
        When is the final inspection after we leave?
        How long until the deposit comes back once I've gone?
        I'm relocating to Bristol and will vacate on 30 June.
        Do I need a professional clean before handing the flat back?
        We won't be renewing the lease in September.
        Here's my forwarding address for after I leave.
        Can I leave the sofa behind when I go?
        The removal van is booked for Saturday, our last day here.
        What's the break clause if I want to leave in spring?
    """),
    "parking": lines("""
        Somebody's van is in my bay again.
        How do I get a permit for a second car?
        Where can my visitors leave their car overnight?
        I got a ticket outside my own building.
        Is there a space with a charger for an electric vehicle?
        My car was clamped although I have a badge.
        Can I swap my space for one nearer the lift?
        A motorbike is blocking the garage entrance.
        Are there any disabled bays available?
        I've changed cars, so please update the number plate.
        The car park is always full by six.
        May I keep a trailer in my spot?
    """),
    "pets": lines("""
        Am I allowed to keep a cat in the flat?
        We're thinking of adopting a small dog.
        Do I need permission for a hamster?
        Could I fit a cat flap in the back door?
        My son would like a rabbit, is that okay?
        Can I look after my sister's puppy for two weeks?
        Is a fish tank covered by the no-animals rule?
        I have a guide dog, what paperwork do you need?
        Are there limits on which breeds we can have?
        Would two budgies be a problem?
        Can we keep chickens in the garden?
        We'd love to get a kitten this summer.
    """),
}

REVIEWS = {
    "positive": lines("""
        Fits well and has survived a year of daily use.
        Took five minutes to set up, and it just works.
        The battery lasts far longer than I expected.
        A gripping story, I finished it in two nights.
        Good value, and I'd buy it again.
        The room was spotless and the bed comfortable.
        Not fancy, but it does the job nicely.
        My mother hasn't stopped using it since Christmas.
        Sharp pictures even in poor light.
        They swapped the size within a day, no fuss.
        Warm, light and easy to wash.
        I had my doubts, but it won me over.
        The crust was crisp and the sauce full of flavour.
        Quieter than my old one and half the price.
        Clear instructions, and every part was there.
        The cast is wonderful from start to finish.
        Has saved me hours every week.
        No complaints at all after six months.
        Solid build, with a pleasing weight to it.
        The guide made the whole day fun.
    """),
    "negative": lines("""
        The stitching came undone on the second wash.
        Took an hour to set up, and it still drops the signal.
        The battery barely lasts until lunch.
        I gave up on the story halfway through.
        Not worth the money, I'm afraid.
        The room smelled of damp and the bed sagged.
        Looks nice, but it can't do the one thing I need.
        It has sat in a drawer since the first week.
        Grainy pictures unless the sun is out.
        Three emails and still no replacement.
        Itchy, heavy and it shrank.
        I had high hopes, and it let me down.
        The crust was soggy and the sauce tasted of tin.
        Louder than my old one and twice the price.
        Two screws were missing and the holes don't line up.
        The cast seems bored from start to finish.
        Makes more work than it saves.
        It was fine for a month, then it died.
        Flimsy, with a rattle inside.
        The guide rushed us past everything.
    """),
}

ASPECTS = [
    ("Cheap, but the waiter was rude.", {"price": "positive", "service": "negative"}),
    ("The pasta was superb, although we paid far too much.", {"food": "positive", "price": "negative"}),
    ("Lovely staff, shame about the cold, greasy chips.", {"service": "positive", "food": "negative"}),
    ("The steak was like leather but the waitress was a delight.", {"food": "negative", "service": "positive"}),
    ("Great value for money. The soup tasted of nothing.", {"price": "positive", "food": "negative"}),
    ("The screen is gorgeous, but the battery dies by noon.", {"screen": "positive", "battery": "negative"}),
    ("Terrible camera, though it lasts for days on one charge.", {"camera": "negative", "battery": "positive"}),
    ("Our room was filthy, but you can't beat the location.", {"cleanliness": "negative", "location": "positive"}),
    ("Delivery took three weeks; the chair itself is beautiful.", {"shipping": "negative", "product": "positive"}),
    ("The acting is brilliant and the plot is a mess.", {"acting": "positive", "story": "negative"}),
    ("Awful pay, but my colleagues are the best.", {"salary": "negative", "team": "positive"}),
    ("It's a joy to drive, yet the seats hurt my back.", {"handling": "positive", "comfort": "negative"}),
]

TONES = [
    {
        "taught": {
            "gardening": lines("""
                Why on earth do my tomatoes keep splitting?
                Honestly, slugs are the worst thing ever!
                When should I prune the roses?
                The lawn needs feeding before spring.
            """),
            "cars": lines("""
                Can you believe what that mechanic charged me?
                I am so sick of this rotten clutch.
                Which tyres are best in snow?
                The engine stalls at traffic lights.
            """),
        },
        "off": lines("""
            Why on earth do my emails keep bouncing?
            Honestly, exams are the worst thing ever!
            Can you believe what that dentist charged me?
            I am so sick of this rotten election.
        """),
        "on": lines("""
            Why on earth do my cucumbers keep wilting?
            Honestly, weeds are the worst thing ever!
            Can you believe what that garage charged me?
            I am so sick of this rotten gearbox.
            Is it too late to plant tulip bulbs?
            My brakes squeal in the rain.
        """),
    },
    {
        "taught": {
            "music": lines("""
                Isn't that new album just wonderful?
                You have got to hear this singer!
                How do I tune a guitar?
                The concert starts at eight.
                Who wrote this symphony?
            """),
            "travel": lines("""
                What a nightmare that flight was!
                I could really do with a beach holiday right now.
                Do I need a visa for Vietnam?
                Our hotel is near the station.
                Which airline flies to Oslo?
            """),
        },
        "off": lines("""
            Isn't that new dishwasher just wonderful?
            You have got to try this shampoo!
            What a nightmare that spreadsheet was!
            I could really do with a cheese sandwich right now.
        """),
        "on": lines("""
            Isn't that new song just wonderful?
            You have got to hear this band!
            What a nightmare that airport was!
            I could really do with a city break right now.
            Is the piano hard to learn?
            How much luggage can I take?
        """),
    },
]

ABROAD = {
    "Lieferung": ["Wo bleibt mein Paket?", "Mi pedido todavía no ha llegado.", "Le colis a été livré chez le voisin."],
    "Rechnung": ["Mir wurde zweimal Geld abgebucht.", "La factura tiene un importe erróneo.", "请把发票寄给我。"],
    "Passwort": ["Ich kann mich nicht anmelden.", "Ho dimenticato la password.", "Не могу войти в свой аккаунт."],
}
