# These tables serve every language. A language's own file may add to each, or replace an entry.
# docs/internals/design.md says how to extend them.

# Each symbol has the name of its unit in Unicode's locale data (CLDR), which has the words.
# In a language's file, an entry may be its words: [singular, plural].
units: {
  mg: milligram, μg: microgram, mcg: microgram, ug: microgram, g: gram, kg: kilogram, KG: kilogram, Kg: kilogram,
  lb: pound, lbs: pound, oz: ounce, fl oz: fluid-ounce, fl. oz: fluid-ounce, tsp: teaspoon, tbsp: tablespoon, Tbsp: tablespoon,
  nm: nanometer, μm: micrometer, um: micrometer, mm: millimeter, cm: centimeter, m: meter, km: kilometer, KM: kilometer,
  ft: foot, yd: yard, yds: yard, mi: mile, ha: hectare, dm: decimeter,
  ml: milliliter, mL: milliliter, ML: milliliter, cl: centiliter, dl: deciliter, dL: deciliter, L: liter, l: liter,
  gal: gallon, qt: quart, cc: cubic-centimeter,
  ns: nanosecond, μs: microsecond, ms: millisecond, s: second, sec: second, secs: second, min: minute,
  mins: minute, h: hour, hr: hour, hrs: hour, wk: week, wks: week, mo: month, mos: month, mth: month, mths: month, yr: year, yrs: year,
  °C: celsius, ºC: celsius, ° C: celsius, º C: celsius, ° c: celsius, °c: celsius, °F: fahrenheit, ºF: fahrenheit, oC: celsius, oF: fahrenheit, ° F: fahrenheit, °: angle-degree,
  km/h: kilometer-per-hour, kph: kilometer-per-hour, kmh: kilometer-per-hour, mph: mile-per-hour,
  m/s: meter-per-second, m/s^2: meter-per-square-second, mpg: mile-per-gallon, kt: knot, kts: knot,
  m2: square-meter, km2: square-kilometer, cm2: square-centimeter, m3: cubic-meter, cm3: cubic-centimeter,
  sq ft: square-foot, sq.ft: square-foot, sq. km: square-kilometer, sq. m: square-meter, sq. ft: square-foot, sqft: square-foot, sq m: square-meter, sqm: square-meter,
  sq km: square-kilometer, sq mi: square-mile, sq in: square-inch, cu ft: cubic-foot, cu. ft: cubic-foot,
  mW: milliwatt, W: watt, kW: kilowatt, KW: kilowatt, kw: kilowatt, MW: megawatt, GW: gigawatt, hp: horsepower, bhp: horsepower,
  kWh: kilowatt-hour, kwh: kilowatt-hour, kW·h: kilowatt-hour, V: volt, mA: milliampere, Ω: ohm,
  kJ: kilojoule, kcal: kilocalorie, eV: electronvolt, N·m: newton-meter, Nm: newton-meter, N⋅m: newton-meter,
  Pa: pascal, hPa: hectopascal, kPa: kilopascal, MPa: megapascal, mbar: millibar, inHg: inch-ofhg, atm: atmosphere,
  mmHg: millimeter-ofhg, mol: mole, ppm: permillion, px: pixel, MP: megapixel,
  Hz: hertz, kHz: kilohertz, MHz: megahertz, GHz: gigahertz,
  KB: kilobyte, kB: kilobyte, MB: megabyte, GB: gigabyte, TB: terabyte, PB: petabyte, gb: gigabyte, mb: megabyte, tb: terabyte, ghz: gigahertz, mhz: megahertz, Mb: megabit, Gb: gigabit,
}

# Each of these letters is more often something else, so it is a unit only near a word of its cue.
cued_units: {
  A: [ampere, electricity], C: [celsius, temperature], F: [fahrenheit, temperature], K: [kelvin, physics],
  º: [angle-degree, temperature], N: [newton, physics], J: [joule, physics], t: [tonne, weight], in: [inch, size],
}

# After the slash of a rate, these are units too.
rate_units: {d: day, y: year, pp: person, t: tonne}

# Each symbol has the ISO code of its currency.
currencies: {
  $: USD, US$: USD, US $: USD, HK$: HKD, NT$: TWD, A$: AUD, AU$: AUD, C$: CAD, CA$: CAD, NZ$: NZD, S$: SGD,
  R$: BRL, MX$: MXN, Mex$: MXN, €: EUR, £: GBP, ¥: JPY, JP¥: JPY, CN¥: CNY, RMB: CNY, ₹: INR, Rs: INR, Rs.: INR,
  ₩: KRW, ₽: RUB, ₺: TRY, ₫: VND, ฿: THB, ₪: ILS, ₱: PHP, ₦: NGN, ₴: UAH,
}

# These codes are money beside a number. A language's file may add `local` ones. `words` are not, in lower case.
currency_codes: {
  everywhere: [USD, EUR, GBP, JPY, CNY, HKD, TWD, KRW, INR, AUD, CAD, NZD, SGD, CHF, SEK, NOK, DKK, PLN, CZK, HUF, RUB,
    UAH, ILS, AED, SAR, QAR, KWD, EGP, ZAR, NGN, KES, BRL, MXN, THB, VND, IDR, MYR, PKR],
  words: [rub, pen, cop, ves, bob, bs, bs., s/, s/.],
}

# A language's file may give a function its own name.
functions: {sin: sin, cos: cos, tan: tan, cot: cot, log: log, ln: ln, exp: exp, sqrt: sqrt}

# A name with one of these endings is an address, even without a scheme, or a file.
endings: {
  sites: [com, org, net, edu, gov, io, ai, dev, app, info, co, cn, jp, uk, de, fr, es, mx, tv, ca, au, eu],
  links: [me, ly, gl, be, gg, us, ru, it, in, to, so, cc, im, am, ms],  # These need a path after them.
  files: [txt, md, pdf, doc, docx, xls, xlsx, ppt, pptx, csv, json, yaml, yml, toml, xml, html, css, js, ts, py, sh,
    exe, zip, gz, tar, jpg, jpeg, png, gif, svg, log, conf, cfg, ini, env, sql, cpp, java, rs, cs, mp3, mp4, wav],
  spelt: [http, https, ftp, www, cn, jp, uk, mx, fr, tv, io, ai],
}
