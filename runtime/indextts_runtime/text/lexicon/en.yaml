# English. This file's comments explain the tables and cues for all languages.

# `{}` stands for a number. An entry whose key is a symbol is read wherever that symbol stands.
words: {
  point: point, comma: point, to: to, minus: minus, slash: slash, or: or, modulo: mod, given: given, per: per, about: about, number: number,
  "-{}": "minus {}", "{}%": "{} percent", "{}‰": "{} per mille", "^{}": " to the power of {}",
  score: to, cricket: for, ratio: to, by: by, out of: "{0} out of {1}", dash: dash, divided: divided by, fraction bar: over, times: times, "yes": "yes", "no": "no",
  square: "square {}", cubic: "cubic {}", am: "{} A M", pm: "{} P M",
  date: "{month} {day}, {year}", month and day: "{month} {day}", month and year: "{month} {year}",
  verse: "{} {}", season: "{} to {}", at time: ", at ",
  mixed fraction: "{} and {}", fraction: "{0} over {1}", squared: squared, cubed: cubed, "_{}": "sub {}",
  root: "the {0} root of {1}", of: of, limits: "{0} from {1} to {2} of", lower limit: "{0} over {1} of",
  limit: "the limit as {} of", absolute: "the absolute value of {}", factorial: factorial, prime: prime,
  approaches: approaches, yields: yields, sum: the sum, product: the product, integral: the integral, choose: "{0} choose {1}",
  "&": and, "+": plus, "=": equals, "@": at, "%": percent, ×: times, ÷: divided by, ±: plus or minus, ≈: is about,
  ≠: is not equal to, ≤: is at most, ≥: is at least, °: degrees, §: section, √: the square root of,
  ∛: the cube root of, ∞: infinity, ∈: in, ∝: is proportional to, ∠: angle, ⊥: is perpendicular to, ∂: partial,
  ∫: the integral, ∬: the double integral, ≃: is about, ≪: is much less than, ≫: is much greater than,
  ∑: the sum of, ∏: the product of, ∇: del, ⌊: the floor of, ⌈: the ceiling of, ⊕: circled plus,
  ∀: for all, ∃: there exists, ∧: and, ∨: or, ¬: not, ∉: not in, ⊂: is a subset of, ⊆: is a subset of,
  ∅: the empty set, ⇔: if and only if, ∴: therefore, ∵: because, ∥: is parallel to, ≅: is congruent to, star: star, hashtag: hashtag,
  ∪: union, ∩: intersection, ⇒: implies, ⟹: implies, ≡: is equivalent to, ¢: cents, ♯: sharp, ♭: flat, "<": less than, ">": greater than,
}

# These name the marks inside an address, a path or a program's notation.
marks: {
  ".": dot, "/": slash, ":": colon, "-": dash, _: underscore, "?": question mark, "#": hash, "~": tilde,
  "\\": backslash, ^: caret, $: dollar, "*": star, "|": pipe, "!": exclamation mark, ",": comma, ";": semicolon,
  "(": open paren, ")": close paren, "[": open bracket, "]": close bracket, "{": open brace, "}": close brace,
  "'": quote, '"': double quote, "`": backtick,
}

functions: {sin: sine, cos: cosine, tan: tangent, ln: natural log, exp: exponential, sqrt: the square root}

units: {
  Wh: [watt-hour, watt-hours], MWh: [megawatt-hour, megawatt-hours], GWh: [gigawatt-hour, gigawatt-hours],
  TWh: [terawatt-hour, terawatt-hours], mAh: [milliamp-hour, milliamp-hours], Ah: [amp-hour, amp-hours],
  kV: [kilovolt, kilovolts], mV: [millivolt, millivolts], kΩ: [kilohm, kilohms], kN: [kilonewton, kilonewtons],
  dB: [decibel, decibels], db: [decibel, decibels], rpm: [R P M, R P M], bpm: [beat per minute, beats per minute], psi: [P S I, P S I],
  fps: [frame per second, frames per second], mmol: [millimole, millimoles], lm: [lumen, lumens],
  kbps: [kilobit per second, kilobits per second], Kbps: [kilobit per second, kilobits per second],
  Mbps: [megabit per second, megabits per second], mbps: [megabit per second, megabits per second],
  Gbps: [gigabit per second, gigabits per second], bps: [basis point, basis points], bp: [basis point, basis points],
  pts: [point, points], pt: [point, points], pcs: [piece, pieces],
  cal: [calorie, calories], IU: [international unit, international units], lb-ft: [pound-foot, pound-feet],
  GiB: [gibibyte, gibibytes], MiB: [mebibyte, mebibytes], KiB: [kibibyte, kibibytes], ¢: [cent, cents],
  ppm: [part per million, parts per million], ea: [each, each], bbl: [barrel, barrels], ct: [count, count],
  AU: [astronomical unit, astronomical units], cwt: [hundredweight, hundredweight], BA: [bath, baths], bd: [bedroom, bedrooms], BR: [bedroom, bedrooms], ba: [bath, baths], pcm: [per month, per month], pw: [per week, per week],
  p.a: [per year, per year], doz: [dozen, dozen], pk: [pack, pack], ng: [nanogram, nanograms], μL: [microliter, microliters],
  μmol: [micromole, micromoles], gsm: [G S M, G S M], dpi: [D P I, D P I], bpd: [barrel per day, barrels per day],
  Mt: [megatonne, megatonnes], Gt: [gigatonne, gigatonnes], μF: [microfarad, microfarads], ly: [light year, light years],
}
rate_units: {pp: [person, people]}
cued_units: {pp: [[percentage point, percentage points], points], p: [[penny, pence], pence], st: [[stone, stone], weight], c: [[cent, cents], cents]}

# A bare sign does not say which country's money it is, as CLDR's names do. Each is [singular, plural].
currency_names: {$: [dollar, dollars], £: [pound, pounds], ¥: [yen, yen], ₩: [won, won], Rs: [rupee, rupees], Rs.: [rupee, rupees]}
cents: {USD: [cent, cents], EUR: [cent, cents], GBP: [penny, pence], CAD: [cent, cents], AUD: [cent, cents]}

# These follow a number, and come before its currency or unit.
scales: {
  thousand: thousand, million: million, billion: billion, trillion: trillion, lakh: lakh, crore: crore,
  bn: billion, tn: trillion, mn: million, mln: million, bln: billion, Million: million, Billion: billion,
}
# These are scales in an amount of money, or before something that is counted.
scale_letters: {k: thousand, K: thousand, m: million, M: million, MM: million, b: billion, B: billion, T: trillion}

# Each denominator has [singular, plural]. Others are made from the ordinal.
denominators: {2: [half, halves], 4: [quarter, quarters]}

# A title comes before a name, so its dot never ends a sentence.
titles: {
  Mr: Mister, Mrs: Missus, Ms: Miz, Dr: Doctor, Prof: Professor, St: Saint, Mt: Mount, Rev: Reverend, Gen: General,
  Capt: Captain, Lt: Lieutenant, Sgt: Sergeant, Col: Colonel, Gov: Governor, Sen: Senator, Rep: Representative,
  Hon: Honorable, Maj: Major, Adm: Admiral, Det: Detective, Insp: Inspector, Fr: Father, Ft: Fort, Pres: President,
  Cllr: Councillor, Cpl: Corporal, Cmdr: Commander, Supt: Superintendent, Mme: Madame, Messrs: Messieurs,
}
# These need a dot, or else a name before them.
streets: {
  St: Street, Dr: Drive, Ave: Avenue, Rd: Road, Blvd: Boulevard, Ln: Lane, Ct: Court, Pl: Place, Sq: Square,
  Hwy: Highway, Pkwy: Parkway, Expy: Expressway, Ter: Terrace,
}
# These need a dot.
abbreviations: {
  Apt: Apartment, Jr: Junior, Sr: Senior, Inc: Incorporated, Ltd: Limited, Corp: Corporation, Co: Company,
  Dept: Department, dept: department, etc: et cetera, Ph.D: P H D, Bros: Brothers, Univ: University, Bldg: Building,
  Assn: Association, Esq: Esquire, misc: miscellaneous, appt: appointment, Appt: Appointment, govt: government,
  al: al, Assoc: Association, Asst: Assistant, Mgr: Manager, Natl: National, Intl: International, Fl: Floor, dia: diameter,
}
# These never end a sentence.
connectives: {
  approx.: approximately, Approx.: Approximately, i.e.: that is, e.g.: for example, E.g.: For example, vs.: versus,
  vs: versus, cf.: compare, incl.: including, reg.: regularly, excl.: excluding, esp.: especially, avg.: average, Avg.: Average,
  w/o: without, w/: with, c/o: care of, N/A: N A, n/a: N A, 24/7: twenty-four seven, 9/11: nine eleven,
  401(k): four oh one K, 401k: four oh one K, Q&A: Q and A, YoY: year on year, y/y: year on year,
  QoQ: quarter on quarter, a/c: account, 501(c)(3): five oh one C three, w/v: weight by volume, v/v: volume by volume, Avail.: Available,
  1s and 0s: ones and zeros, 0s and 1s: zeros and ones, WW1: World War One, WW2: World War Two, WWI: World War One, WWII: World War Two, abt: about, pls: please, b/c: because, P/E: P E, s/n: serial number, 4x4: four by four, 2x4: two by four, P.S.: "P S,", Msg: Message, msg: message,
  Qty: Quantity, qty: quantity, Acct: Account, acct: account, approx: approximately, Approx: Approximately,
  a.k.a.: also known as, M-F: Monday to Friday, T&Cs: T and Cs, v.: versus, A/C: A C,
}
before_numbers: {
  No: number, no: number, Nos: numbers, Fig: figure, Figs: figures, Vol: volume, vol: volume, Ch: chapter, ch: chapter,
  p: page, pp: pages, Sec: section, Art: article, Eq: equation, ext: extension, Ext: Extension, Ste: Suite, Rm: Room,
  Tel: Telephone, tel: telephone, Ref: Reference, ref: reference, Op: Opus, ca: circa, c: circa, Exp: Expires, exp: expires, b: born, d: died, r: reigned, Pt: Part, Bk: Book, ed: edition, Rte: Route, Ep: Episode,
  max: maximum, Max: Maximum, min: minimum, Min: Minimum, est: estimated, Est: Established, para: paragraph,
}
# These need no dot before a number, inside a sentence.
labels: {"No": number, Vol: volume, Fig: figure, Apt: Apartment, Rm: Room, Ste: Suite, ext: extension}
weekdays: {
  Mon: Monday, Tue: Tuesday, Tues: Tuesday, Wed: Wednesday, Thu: Thursday, Thur: Thursday, Thurs: Thursday,
  Fri: Friday, Sat: Saturday, Sun: Sunday,
}
compass: {N: North, S: South, E: East, W: West, NE: Northeast, NW: Northwest, SE: Southeast, SW: Southwest}
states: {
  AL: Alabama, AK: Alaska, AZ: Arizona, AR: Arkansas, CA: California, CO: Colorado, CT: Connecticut, DE: Delaware,
  FL: Florida, GA: Georgia, HI: Hawaii, ID: Idaho, IL: Illinois, IN: Indiana, IA: Iowa, KS: Kansas, KY: Kentucky,
  LA: Louisiana, ME: Maine, MD: Maryland, MA: Massachusetts, MI: Michigan, MN: Minnesota, MS: Mississippi,
  MO: Missouri, MT: Montana, NE: Nebraska, NV: Nevada, NH: New Hampshire, NJ: New Jersey, NM: New Mexico,
  NY: New York, NC: North Carolina, ND: North Dakota, OH: Ohio, OK: Oklahoma, OR: Oregon, PA: Pennsylvania,
  RI: Rhode Island, SC: South Carolina, SD: South Dakota, TN: Tennessee, TX: Texas, UT: Utah, VT: Vermont,
  VA: Virginia, WA: Washington, WV: West Virginia, WI: Wisconsin, WY: Wyoming, DC: D C,
}

# A cue is a list of words, in any letter case, that tell what a span beside them is.
cues:
  # These may stand between a cue and its span, as in "code is 1234".
  link: [is, was, number, "no", num, at, "on", us, me, reads]
  # These often start a sentence, and are seldom part of a name.
  opener: [the, a, an, i, it, he, she, we, they, you, this, that, these, there, then, but, and, so, in, "on", if, when,
    what, why, how, is, do, my, our, his, her, their, please, its, your, for, at, as, to, after, before, however, now, "no",
    not, all, each, some, both, one, from, with, by, yet, while, since, because, here, those, see, use]
  # An expression does not reach across these,
  clause: [is, are, was, were, so, then, thus, hence, therefore, which, where, when, if, because, since, but, while, let, means,
    gives, get, becomes, we, you, it, this]
  # no term starts or ends with these,
  joining: [and, or, of, for, to, in, "on", at, by, with, from, as, than, into, solve, find]
  # and these make it an equation.
  relation: [equals, equal]
  # A spaced sign between two of these, in lower case, is an operator.
  quantity: [revenue, revenues, sales, income, cost, costs, expenses, price, discount, tax, taxes, profit, assets, liabilities,
    exports, imports, distance, time, speed, mass, volume, length, width, height, area, quantity, total, count, start, end,
    min, max, mean]
  # Before a sum that has no equals sign:
  calculate: [what is, "what's", how much is, calculate, compute, evaluate, simplify, solve, subtract, expression, we get]
  # Before the number of a heading, as in "Step 2 - 5 + 3 = 8":
  heading: [step, option, example, question, case, part, method, problem, day]
  # Near the x of 3x, when it is "times", and when it is not:
  factor: [more, less, as much, as many, as fast, as likely, the, daily, weekly, a day, a week, per, speed, speedup, zoom, increase,
    improvement, growth, return, earnings, points, repeat]
  algebra: [both sides, equation, expression, term, terms, subtract, divide, divided, multiply, multiplied, derivative, integral,
    coefficient, variable, solve, simplify, factor, x, y, plus, minus, equals]
  # After the slash that gives a measure again, as in 220°C/gas mark 7:
  other_measure: [quarter of, third of, gas, fan, half, a, an, one, two, three, four, about, approx, around, roughly, just]
  # Before digits that are read one by one:
  code: [code, codes, otp, pin, passcode, password, id, zip, postcode, ending, ending in, ending with, ends in, ends with,
    account, acct, a/c, card, order, invoice, ticket, reference, ref, confirmation, booking, tracking, serial, case,
    policy, claim, member, badge, sku, isbn, plate, extension, ext, pnr, ssn, cvv, receipt, reservation, item, permit,
    transaction, txn, license, licence, routing, box, lot, batch, parcel, package, shipment]
  # Near digits that are all 0 or 1:
  binary: [binary, base 2, bit string, bitwise]
  # After the digits of a code:
  code_after: [is your code, is your verification, is your otp, is your one-time, is your login, is your security,
    is your pin, is your confirmation, to verify]
  telephone: [call, dial, phone, tel, telephone, fax, mobile, cell, hotline, helpline, whatsapp, ring, text, stop to, help to]
  # Before a number that is a name, and is read in pairs:
  model: [boeing, airbus, rtx, gtx, rx, ryzen, room, rm, suite, ste, flight, route, highway, gate, bus, train, apartment,
    apt, unit, flat, model, form, error, status, http, port, windows, xbox, porsche, peugeot, nokia, iso, rfc, cessna, locker]
  version: [version, v, ver, python, ios, macos, android, ubuntu, java, node, release, firmware, section, chapter, figure,
    table, clause]
  # Before a number with a hyphen in it that is no range:
  label: [decree, law, resolution, regulation, directive, figure, fig, table, exhibit, form, equation, eq, rule, unit, apartment, apt, room, level, model, part, case, lot]
  # Before a long number that is an amount:
  amount: [population, total, about, around, approximately, nearly, over, under, reached, reaches, to, of, than, equals,
    sum, roughly, almost, exactly, least, most, by, only]
  # After a scale letter:
  counted: [people, users, customers, subscribers, viewers, views, visitors, passengers, followers, downloads, residents,
    members, copies, units, homes, households, jobs, workers, votes, voters, shares, tonnes, tons, barrels, doses, tokens,
    parameters, param, params, rows, records, requests, players, fans, listeners, readers, children, adults, students,
    patients, vehicles, cars, devices, accounts, tourists, dollars, euros, pounds, years, monthly, daily, active, paying,
    new, more, trips, journeys, tickets, likes, streams, miles, steps, signatures, sales, cases, deaths, words, stars, reviews, context]
  not_thousands: [run, plan, race, walk, gold, video, videos, display, monitor, tv, resolution, screen, hdr]
  year: [in, since, by, from, until, of, year, the, circa, early, late, mid, summer, winter, spring, autumn, fall, fiscal]
  # A number before a word of the first list is an amount, unless it follows one of the second: in 2020 dollars.
  money: [dollars, euros, pounds, yuan, yen, rupees, pesos, francs, roubles, rubles, baht]
  money_of_a_year: [in, since, the, its, constant, real, year]
  # These end in s, or are plural, and so tell a count from a year:
  plural: [people, men, women, feet, children, schoolchildren, staff]
  not_plural: [was, is, has, as, its, his, this, plus, sees, shows, marks, series, results, figures, season]
  # Between a word of the first list and one that is not of the second, an amount is an adjective: a 5 km run.
  determiner: [a, an, the, your, my, his, her, its, our, their, each, every, this, new]
  not_noun: [of, in, to, and, or, is, was, are, were, that, which, for, at, from, with, per, a, an, the, "on", by, as, i, we,
    you, he, she, they, it, each, will, has, had, left, ago, away, but, so, if, when, more, less, back, up, down, off, before,
    after, between, into, over, under, needed, required, used, spent, went, owed, paid, would, can, may, should, x]
  dialling: [call, calling, contact, phone, ring, dial, texting]
  emergency_number: ["911", "988", "999", "112"]
  emergency: [call, calls, caller, operator, dispatcher, service, dispatch, suicide, lifeline]
  day_first: [£, gbp]
  odds: [odds, outsider, favourite, favorite, shot, bookmakers, bookmaker, bet]
  cricket: [wicket, wickets, overs, bowled, unbeaten, stumps, all out, batsman, bowler]
  after_clock: [in the morning, in the afternoon, in the evening, at night, sharp, train, bus]
  seconds_after: [rest, of rest, timeout, delay, interval, intervals, between, per, each, cooldown, clip, ad, exposure]
  points: [rate, rates, margin, share, yield, inflation, rose, fell, up, down, "%"]
  decade: [teens to, the, his, her, my, their, your, our, early, late, mid, mid-, low, high, upper, lower, early-, late-, low-, upper-]
  seconds: [with, for, after, every, within, in, takes, took, take, wait, timeout, rest, hold, lasts, than, under, about, of, only, x, ×]
  date: ["on", due, until, till, through, thru, dated, date, deadline, starting, starts, ends, effective, available, avail, since, before,
    expires, delivery, monday, tuesday, wednesday, thursday, friday, saturday, sunday, mon, tue, wed, thu, fri, sat, sun,
    "monday,", "tuesday,", "wednesday,", "thursday,", "friday,", "saturday,", "sunday,"]
  maybe_date: [by, from, for, to, and, after]
  fraction_after: [of, cup, cups, inch, mile, teaspoon, tablespoon, pound, full]
  expiry: [exp, expiry, expires, expiration, valid, thru]
  rating: [rated, rating, ratings, score, scored, scores, stars, star, review, reviews, grade, got, give, gave, step, page]
  pressure: [blood pressure, bp, vision, mmhg]
  ratio: [ratio, ratios, scale, odds, dilute, diluted, dilution, mix, aspect, split]
  score: [won, win, wins, beat, beats, lost, loss, defeat, defeated, victory, score, draw, drew, lead, led, record, formation]
  time_of_day: [at, utc, gmt, est, edt, pst, pdt, cst, cet]
  # Around numbers with only commas between them:
  list: [numbers, values, scores, sizes, list, sequence, array, set, numbers are, values are, scores are, scores were]
  list_after: [respectively, ", respectively"]
  scripture: [genesis, exodus, psalm, psalms, proverbs, isaiah, jeremiah, matthew, luke, acts, romans, corinthians, revelation, quran]
  time_zone: [utc, gmt]
  duration: [finished in, time of, clocked, clocking, lap, pace, record, duration, runtime]
  size: [inch, inches, wide, long, tall, high, deep, thick, diameter, screen, display, pan, measures, size, dimensions,
    resolution, aspect, pixels, grid, matrix, room, rain, snow]
  electricity: [current, amp, amps, charger, charging, fuse, breaker, circuit, volt, volts, voltage, output, draws, resistor, v]
  temperature: [oven, bake, preheat, heat, temperature, temperatures, temp, fever, highs, lows, high, low, weather, degrees,
    roast, chill, forecast, store, fan]
  physics: [surface, star, white balance, bulb, color, colour, force, energy, kelvin, temperature, mass, work, friction, newton, heat, gas]
  pence: [£, pence, per, each, price, prices, cost, costs, share, shares, litre, charge, coin, fare, only, up, down]
  cents: [$, price, prices, share, shares, cost, costs]
  ages: [under-, over-, under, over]
  weight: [weighed, lost, weighs, weighing, weight, load, cargo, payload, capacity, emissions]
  # After the slash of a rate:
  rate: [guest, ticket, ton, tonne, barrel, second, sec, s, minute, min, hour, hr, h, day, night, week, wk, month, mo, year, yr, quarter, person, head, user,
    seat, unit, item, piece, serving, share, mile, gallon, litre, liter, kg, lb, dose, request, page, visit, adult, child]
  # On either side of the dash of a range:
  range_start: [noon, midnight, am, pm, a.m., p.m., bc, bce]
  range_end: [noon, midnight, present, close, late]
  menu: [open, go, click, tap, select, choose, navigate, settings, menu, under, preferences]
  # Before a Roman numeral that is a plain number:
  numbered: [chapter, part, book, volume, vol, act, scene, section, article, title, appendix, phase, stage, type, class,
    grade, level, tier, war, bowl, episode, canto, psalm, schedule, division, category, mark, mk, apollo, annex, figure,
    table, unit, lesson, round, series, plate]
  # Before one that is an ordinal:
  ruler: [henry, edward, george, william, charles, james, richard, elizabeth, mary, louis, philip, napoleon, peter, paul,
    john, leo, pius, benedict, gregory, clement, innocent, urban, alexander, nicholas, catherine, ivan, frederick,
    wilhelm, ferdinand, francis, joseph, ramesses, ramses, felipe, alfonso, otto, gustav, robert, david, harald, darius,
    constantine, theodosius, justinian, casimir, christian, victor, umberto, manuel, mehmed, suleiman, xerxes]
  ruler_title: [king, queen, pope, emperor, empress, tsar, sultan, prince, duke, pharaoh, count]
  # At a line's end, the hyphen after these belongs to the word.
  compound: [well, self, half, high, long, full, non, old, ill, best, first, second, third, two, three, five,
    twenty, thirty, forty, fifty, sixty, seventy, eighty, ninety, cross, world, x]
  # Before brackets that are no citation:
  bracketed: [interval, array, list, range, vector, in, is, see, press, option, index, returns, of, reference, and, to, "on"]
  # A Roman numeral's letters, or a state's, that are more often something else:
  not_numeral: [md, dc, cd, cv, mc, mix, di, div, liv, mi, li, mm, cm, ml, xl, xxl, xxx, cc, ci, cli, dl, dm, cx, lv, mv, dv, dx, mx, cl, lx]
  not_state: [ok, in, or, me, hi, md, ms, ma, id, co, la, oh, de, al, ar, mi, ct, mt, sd, va]
