# What locale data lacks, or gives in a form that nobody says. A language with no entry does without.
#   date, clock, full_hour, fraction, range, percent: patterns for the numbers
#   day_cue: after this word, 30/4 is a date      per: the slash of km/h      point: the decimal mark
#   day, year: the spell-out rules for these in a date
#   ordinals: what follows an ordinal's digits, and its spell-out rules
#   hour_mark: the letter of 8h30      hour_word: typed after a time, and not said after its minutes
#   currencies: a symbol, and the word for it
#   units: the language's own symbol, and the international one
#   operators, phrases: replaced as they stand      before_vowel: a numeral's form before a suffix
vi:
  date: "{day} tháng {month_number} năm {year}"
  day_cue: ngày
  clock: "{0} giờ {1}"
  full_hour: "{0} giờ"
  hour_mark: h
  fraction: "{0} phần {1}"
  range: "{0} đến {1}"
  percent: "{0} phần trăm"
  per: trên
  currencies: {₫: đồng, đ: đồng, VND: đồng, VNĐ: đồng, $: đô la}
  operators: {+: cộng, "-": trừ, ×: nhân, "*": nhân, ÷: chia, "=": bằng}
  phrases: {thứ 1: thứ nhất, thứ 4: thứ tư, tháng 4: tháng tư}
hi:
  clock: "{0} बजकर {1} मिनट"
  hour_word: बजे
  fraction: "{0} बटा {1}"
  range: "{0} से {1}"
  per: प्रति
  units: {किमी: km, सेमी: cm, किग्रा: kg, किमी/घंटा: km/h}
  currencies: {₹: रुपये, Rs.: रुपये, Rs: रुपये, रु.: रुपये, $: डॉलर}
  operators: {+: जमा, "-": घटा, ×: गुणा, "*": गुणा, ÷: भाग, "=": बराबर}
tr:
  fraction: "{0} bölü {1}"
  range: "{0} ila {1}"
  per: bölü
  ordinals: {.: ordinal}
  currencies: {₺: lira, TL: lira, $: dolar}
  operators: {+: artı, "-": eksi, ×: çarpı, "*": çarpı, ÷: bölü, "=": eşittir}
  before_vowel: {dört: dörd}
de:
  day: ordinal-n
  clock: "{0} Uhr {1}"
  full_hour: "{0} Uhr"
  range: "{0} bis {1}"
  ordinals: {.: ordinal-n}
  operators: {+: plus, "-": minus, ×: mal, "*": mal, ÷: durch, "=": gleich}
fr:
  clock: "{0} heures {1}"
  full_hour: "{0} heures"
  hour_mark: h
  fraction: "{0} sur {1}"
  range: "{0} à {1}"
  ordinals: {er: ordinal-masculine, re: ordinal-feminine, ère: ordinal-feminine, e: ordinal-masculine, ème: ordinal-masculine}
  operators: {+: plus, "-": moins, ×: fois, "*": fois, ÷: divisé par, "=": égale}
pt:
  clock: "{0} e {1}"
  hour_mark: h
  full_hour: "{0} horas"
  range: "{0} a {1}"
  ordinals: {º: ordinal-masculine, ª: ordinal-feminine}
  operators: {+: mais, "-": menos, ×: vezes, "*": vezes, ÷: dividido por, "=": igual a}
it:
  clock: "{0} e {1}"
  ordinals: {º: ordinal-masculine, ª: ordinal-feminine}
  operators: {+: più, "-": meno, ×: per, "*": per, ÷: diviso, "=": uguale}
id:
  fraction: "{0} per {1}"
  range: "{0} sampai {1}"
  operators: {+: tambah, "-": kurang, ×: kali, "*": kali, ÷: bagi, "=": sama dengan}
ru:
  date: "{day} {month} {year} года"
  day: ordinal-masculine-genitive
  year: ordinal-masculine-genitive
  point: запятая
  operators: {+: плюс, "-": минус, ×: умножить на, "*": умножить на, ÷: разделить на, "=": равно}
yue:
  year: numbering
  percent: 百分之{0}
nl:
  year: numbering
pl:
  point: przecinek
ko:
  percent: "{0} 퍼센트"
  per: 퍼
