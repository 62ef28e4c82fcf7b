# Spanish. en.yaml explains the tables and cues.

words: {
  point: punto, comma: coma, to: a, minus: menos, slash: barra, or: o, modulo: módulo, given: dado, per: por, about: aproximadamente, number: número,
  "-{}": "menos {}", "{}%": "{} por ciento", "{}‰": "{} por mil", "^{}": " elevado a {}",
  score: a, ratio: a, by: por, out of: "{0} sobre {1}", dash: guion, divided: entre, fraction bar: sobre, times: veces, "yes": sí, "no": "no",
  square: "{} al cuadrado", cubic: "{} al cubo", am: "{} de la mañana", pm: "{} de la tarde",
  noon: "{} del mediodía", night: "{} de la noche", hour: "{} en punto", clock: "{} y {}",
  duration: "{} horas {} minutos y {} segundos", short duration: "{} minutos y {} segundos",
  date: "{day} de {month} de {year}", month and day: "{day} de {month}", month and year: "{month} de {year}",
  season: "{}, {}", at time: ", a las ",
  mixed fraction: "{} y {}", fraction: "{0} sobre {1}", squared: al cuadrado, cubed: al cubo, "_{}": "sub {}",
  root: "la raíz de índice {0} de {1}", of: de, limits: "{0} desde {1} hasta {2} de", lower limit: "{0} sobre {1} de",
  limit: "el límite cuando {} de", absolute: "el valor absoluto de {}", factorial: factorial, prime: prima,
  approaches: tiende a, yields: da, sum: la suma, product: el producto, integral: la integral, choose: "{0} sobre {1}",
  "&": y, "+": más, "=": igual a, "@": arroba, "%": por ciento, ×: por, ÷: entre, ±: más o menos, ≈: aproximadamente,
  ≠: distinto de, ≤: menor o igual que, ≥: mayor o igual que, °: grados, §: sección, √: raíz cuadrada de,
  ∛: raíz cúbica de, ∞: infinito, ∈: pertenece a, ≡: equivale a, ∠: ángulo,
  ¬: "no", ∧: y, ∨: o, ∀: para todo, ∃: existe, ∫: integral, star: estrella, ⇒: implica, ¢: centavos, "<": menor que, ">": mayor que,
  α: alfa, θ: zeta, φ: fi, μ: mu, ρ: ro,
}

marks: {
  ".": punto, "/": barra, ":": dos puntos, "-": guion, _: guion bajo, "?": interrogación, "#": almohadilla,
  "~": virgulilla, "\\": barra inversa,
}

functions: {sin: seno, cos: coseno, tan: tangente, ln: logaritmo natural, log: logaritmo, sen: seno, sqrt: raíz cuadrada}

units: {
  Wh: [vatio hora, vatios hora], MWh: [megavatio hora, megavatios hora], GWh: [gigavatio hora, gigavatios hora],
  mAh: [miliamperio hora, miliamperios hora], dB: [decibelio, decibelios], rpm: [revolución por minuto, revoluciones por minuto],
  Mbps: [megabit por segundo, megabits por segundo], Gbps: [gigabit por segundo, gigabits por segundo],
  hm: [hectómetro, hectómetros], hm^3: [hectómetro cúbico, hectómetros cúbicos], pb: [punto básico, puntos básicos],
  mdp: [millón de pesos, millones de pesos], mdd: [millón de dólares, millones de dólares],
  msnm: [metro sobre el nivel del mar, metros sobre el nivel del mar],
  CV: [caballo, caballos], gr: gram, seg: second, cda: [cucharada, cucharadas], cdas: [cucharada, cucharadas],
  cdta: [cucharadita, cucharaditas], cdtas: [cucharadita, cucharaditas], ud: [unidad, unidades], uds: [unidad, unidades],
  hab: [habitante, habitantes], ppm: [parte por millón, partes por millón], pts: [punto, puntos],
}
rate_units: {pp: [persona, personas]}

currencies: {S/: PEN, S/.: PEN, RD$: DOP, Bs: BOB, Bs.: BOB, ₡: CRC, ₧: ESP, ptas: ESP, ptas.: ESP}
currency_codes: {local: [ARS, BOB, CLP, COP, CRC, DOP, GTQ, HNL, NIO, PAB, PEN, PYG, UYU, VES, TTD]}
currency_names: {$: [dólar, dólares], £: [libra, libras], ¥: [yen, yenes], ₩: [won, wones], Rs: [rupia, rupias], ₧: [peseta, pesetas], ptas: [peseta, pesetas], ptas.: [peseta, pesetas]}
cents: {USD: [centavo, centavos], MXN: [centavo, centavos], EUR: [céntimo, céntimos], GBP: [penique, peniques]}

scales: {
  mil: mil, millón: millón, millones: millones, mil millones: mil millones, billón: billón, billones: billones,
  mill.: millones,
}
scale_letters: {k: mil, K: mil, M: millones}

denominators: {2: [medio, medios], 3: [tercio, tercios]}

titles: {
  Sr: señor, Sra: señora, Srta: señorita, Dr: doctor, Dra: doctora, Prof: profesor, Profa: profesora, Lic: licenciado,
  Ing: ingeniero, Av: avenida, Avda: avenida, Sta: santa, Sto: santo, Sres: señores, D: don, Dña: doña, Mons: monseñor, Excmo: excelentísimo, Pl: plaza, Pº: paseo, Pza: plaza, Gral: general,
  Ctra: carretera, Col: colonia, Arq: arquitecto,
}
abbreviations: {
  Ud: usted, Uds: ustedes, etc: etcétera, aprox: aproximadamente, pág: página, págs: páginas, núm: número, tel: teléfono,
  EE.UU: Estados Unidos, a.C: antes de Cristo, d.C: después de Cristo, Cía: compañía, dcha: derecha, izq: izquierda,
  izda: izquierda, dpto: departamento, Dpto: departamento, esq: esquina, pza: plaza, avda: avenida, sr: señor, sra: señora,
  dr: doctor, dra: doctora, JJ.OO: Juegos Olímpicos, RR.HH: recursos humanos, CC.AA: comunidades autónomas,
}
connectives: {
  p. ej.: por ejemplo, IVA incl.: IVA incluido, p.ej.: por ejemplo, vs.: contra, vs: contra, C/: calle, c/: calle, s. n. m.: sobre el nivel del mar, s.n.m.: sobre el nivel del mar, s/n: sin número, c/u: cada uno,
  máx.: máximo, Máx.: máximo, Mín.: mínimo, Tfno.: teléfono, tfno.: teléfono, C.P.: código postal, D.ª: doña, P.º: paseo, dto.: descuento,
  mín.: mínimo, 24/7: veinticuatro siete, Tel.: teléfono, n.º: número, N.º: número, nº: número, Nº: número,
  n°: número, N°: número, n.°: número, N.°: número,
}
before_numbers: {No: número, art: artículo, Art: artículo, s: siglo, cad: caducidad, Cad: caducidad, cap: capítulo, Cap: capítulo, ext: extensión, vol: volumen, p: página, pp: páginas, Ref: referencia, ref: referencia}
# These need no dot before a number.
labels: {km: kilómetro, Km: kilómetro, c/: cada}
weekdays: {lun: lunes, mar: martes, mié: miércoles, jue: jueves, vie: viernes, vier: viernes, sáb: sábado, dom: domingo}

cues:
  link: [es, era, el, al, número, n.º, nº, de, en, "no"]
  opener: [el, la, los, las, un, una, en, es, pero, y]
  clause: [es, son, entonces, donde, si, porque, pero, cuando, que]
  joining: [o, de, para, en, por, con]
  calculate: [calcula, resuelve, simplifica]
  heading: [paso, opción, ejemplo]
  factor: [más, menos, velocidad, zoom]
  algebra: [ambos lados, ecuación, resta, divide, x]
  other_measure: [media, medio, un, una, unos, unas, gas]
  code: [código, clave, pin, contraseña, verificación, seguridad, postal, cp, c.p, pedido, referencia, ref, reserva, cuenta, tarjeta,
    terminada, terminado, acabada, terminación, factura, expediente, localizador, seguimiento, dni, folio, extensión, ext,
    matrícula, póliza, id]
  code_after: [es tu código, es su código]
  telephone: [teléfono, tel, tfno, móvil, celular, fax, llama, llame, llamar, llámame, llámenos, llámanos, llamando, marque, marca,
    whatsapp, contacto]
  version: [versión, python, ios, android]
  label: [figura, tabla, cuadro, anexo]
  amount: [población, total, unos, unas, de, a, hasta]
  counted: [personas, usuarios, habitantes, euros, dólares, pesos, seguidores, visitas, de]
  date: [el, del, al, día, fecha, hasta, desde, lunes, martes, miércoles, jueves, viernes, sábado, domingo]
  fraction_after: [de, del, taza, tazas, kilo, litro, cucharada, cucharadita, parte, partes]
  expiry: [caduca, caducidad, vence, vencimiento, válida]
  rating: [valoración, puntuación, nota, estrellas, calificación]
  pressure: [tensión, presión, mmhg]
  law: [ley, decreto, orden, reglamento, directiva, resolución]
  ratio: [proporción, escala, relación]
  score: [ganó, venció, derrotó, perdió, empate, empató, victoria, derrota, marcador]
  clock: [las, la]
  time_zone: [utc, gmt]
  duration: [tiempo de, marca de, duración, ritmo]
  size: [mide, pulgadas, pantalla, tamaño, medidas, resolución]
  electricity: [corriente, cargador, voltaje, tensión]
  temperature: [horno, temperatura, temperaturas, máxima, mínima, máximas, mínimas, fiebre, hornea, precalienta, grados, calor, ángulo]
  physics: [fuerza, energía, kelvin, masa]
  weight: [pesa, peso, carga, producción, emisión, emisiones, toneladas, residuos, cosecha]
  rate: [segundo, minuto, min, hora, h, día, noche, semana, mes, año, persona, unidad, kg, kilo, litro, acción]
  range_start: [h, horas]
  menu: [abre, ve, pulsa, selecciona, ajustes, configuración, menú]
  numbered: [siglo, siglos, s, capítulo, tomo, volumen, parte, acto, escena, fase, tipo, título, libro, anexo, grado, nivel, año, artículo]
  numbered_after: [edición, congreso, guerra, jornada, jornadas, festival, premio, aniversario, legislatura, feria, cumbre, concurso,
    república, juegos, certamen, encuentro, torneo, centenario, asamblea, conferencia, campeonato, maratón]
  ruler: [felipe, carlos, alfonso, fernando, isabel, juan, pablo, luis, enrique, pedro, jaime, sancho, benedicto, pío, león, napoleón,
    juana, catalina, jorge, eduardo, ramsés, abderramán]
  ruler_title: [rey, reina, papa, emperador]
  bracketed: [intervalo, lista, en, es, de]
  not_numeral: [md, dc, cd, cv, mc, mix, di, div, mi, li, mm, cm, ml, xl, xxl, cc, ci, dl, dm, vi]
  # A number agrees with the noun after it. These words are no nouns,
  not_noun: [a, al, de, del, y, e, o, u, en, por, para, con, que, es, era, la, las, el, los, más, menos, entre, hasta, se, sobre, sin,
    tras, desde, está, fue, ha, "no", pero, como, si, su, sus, un, una]
  # and these have another gender than their ending suggests.
  masculine: [día, días, mapa, mapas, programa, programas, problema, problemas, tema, temas, sistema, sistemas, idioma, idiomas,
    planeta, planetas, poema, poemas, clima, lempira, lempiras, córdoba, córdobas, turistas, atletas, camión, camiones, avión, aviones]
  feminine: [vez, veces, noche, noches, tarde, tardes, calle, calles, parte, partes, clase, clases, mujer, mujeres, mano, manos, foto,
    fotos, flor, flores, llave, llaves, fase, fases, ley, leyes, imagen, imágenes, red, redes, nave, naves, serie, series, cumbre]
