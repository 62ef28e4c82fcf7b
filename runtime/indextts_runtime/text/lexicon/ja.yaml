# Japanese. en.yaml explains the tables and cues.

words: {
  point: 点, comma: 点, to: から, minus: マイナス, slash: スラッシュ, modulo: モッド, given: ギブン, per: 毎, about: 約, number: ナンバー,
  "-{}": "マイナス{}", "{}%": "{}パーセント", "{}‰": "{}パーミル", "^{}": "の{}乗",
  score: 対, ratio: 対, by: かける, out of: "{1}点中{0}", dash: の, divided: 割る, fraction bar: 割る, times: 倍, "yes": あり, "no": なし,
  square: "平方{}", cubic: "立方{}", am: "午前{}", pm: "午後{}", duration: "{}時間{}分{}秒", short duration: "{}分{}秒",
  date: "{year}年{month}{day}日", month and day: "{month}{day}日", month and year: "{year}年{month}",
  season: "{}から{}",
  mixed fraction: "{}と{}", fraction: "{1}分の{0}", squared: の二乗, cubed: の三乗, "_{}": "{}",
  root: "{1}の{0}乗根", of: "", limits: "{1}から{2}までの{0},", lower limit: "{1}についての{0},",
  limit: "{}のときの極限,", absolute: "{}の絶対値", factorial: の階乗, prime: ダッシュ,
  approaches: が近づく, yields: から, sum: 総和, product: 総乗, integral: 積分, choose: "{0}個から{1}個を選ぶ組み合わせ",
  "&": アンド, "+": プラス, "=": イコール, "@": アット, "%": パーセント, ×: かける, ÷: 割る, ±: プラスマイナス, ≈: 約, ≒: 約,
  ≠: ノットイコール, ≤: 小なりイコール, ≥: 大なりイコール, °: 度, §: セクション, √: ルート, ∛: 三乗根, ∞: 無限大, ≡: 合同, ∠: 角, ¬: ノット, ∧: かつ, ∨: または, ∫: インテグラル, star: スター,
  ¢: セント, "<": 小なり, ">": 大なり, 〒: 郵便番号,
  α: アルファ, β: ベータ, γ: ガンマ, δ: デルタ, ε: イプシロン, θ: シータ, λ: ラムダ, μ: ミュー, π: パイ, ρ: ロー, σ: シグマ,
  τ: タウ, φ: ファイ, ω: オメガ,
}

marks: {".": ドット, "/": スラッシュ, ":": コロン, "-": ハイフン, _: アンダーバー, "?": はてな, "#": シャープ, "~": チルダ, "\\": バックスラッシュ}

functions: {sin: サイン, cos: コサイン, tan: タンジェント, log: ログ, sqrt: ルート}

units: {
  Wh: [ワットアワー], mAh: [ミリアンペアアワー], kV: [キロボルト], dB: [デシベル], rpm: [回転毎分], fps: [エフピーエス],
  Mbps: [メガビーピーエス], Gbps: [ギガビーピーエス], ppm: [ピーピーエム], pt: [ポイント], F: [階], cc: [シーシー], lm: [ルーメン],
}
rate_units: {pp: [人]}

currency_names: {$: [ドル], £: [ポンド], ₩: [ウォン], JPY: [円]}
scales: {万: 万, 億: 億, 兆: 兆, 百万: 百万, 千万: 千万, 百億: 百億, 千億: 千億}
scale_letters: {k: 千, K: 千, M: 百万}

connectives: {vs: 対, vs.: 対, VS: 対, B1F: 地下一階, B2F: 地下二階, B2B: B to B, B2C: B to C, P2P: P to P}
before_numbers: {No: ナンバー}
eras: {R: 令和, H: 平成, S: 昭和}
# In brackets after a date, these are days.
weekdays: {月: 月曜日, 火: 火曜日, 水: 水曜日, 木: 木曜日, 金: 金曜日, 土: 土曜日, 日: 日曜日, 祝: 祝日, 休: 休日}

cues:
  link: [は, が, の, 番号]
  clause: [は, なら, ので, とき]
  joining: [が, を, で, に, と, も, から]
  factor: [速, ズーム, 向上]
  algebra: [方程式, 両辺, 係数, x, y]
  code: [番号, コード, パスワード, 暗証, 末尾, 下4桁, 内線, id, pin, 〒, "no"]
  code_after: [号室, 便]
  telephone: [電話, tel, fax, 携帯, ダイヤル, 連絡先, お問い合わせ]
  emergency_number: ["110", "119"]
  emergency: [番]
  pair_after: [階, ページ]
  model: [ボーイング, エアバス, rtx, gtx, iso]
  version: [バージョン, python, ios, android]
  label: [図, 表, 式, 丁目, 町, 区, 市, 番地]
  label_after: [番地, 号室]
  address: [丁目, 区, 町, 市, 住所, 所在地]
  amount: [人口, 合計, 約, 第]
  counted: [人, 円, 回]
  counter: [年, 月, 日, 時, 時半, 分, 秒, 時間, 週間, か月, ヶ月, カ月, 歳, 才, 円, 万, 億, 万円, 個, 人, 名, 回, 件, 度, 倍, 階, 本, 枚, 台, 点,
    番, 位, 世紀, 年代, 年度, 泊, キロ, メートル, センチ, グラム, ページ, 割, つ, 営業日, 平方, 日間, 年生, 頃, 杯, 錠]
  date: [締め切り, 締切, 期限, 期間, 日時, 日程, 開催, 発売, 予定, 本日, 明日]
  maybe_date: [から, "~"]
  date_after: [から, まで, より, (, （, "~", に開催, に発売]
  fraction_before: [約, 全体の, の, さじ, カップ, 確率, と, 荷, √]
  fraction_after: [カップ, 個, 本, 程度, 以上, 以下, 未満, に減, を占, の量, の確率, ほど, サイズ, 倍, 枚, 量, を切]
  year_month: [期限, 発売, 年月, から, 入社, 卒業]
  rating: [評価]
  pressure: [血圧, mmhg]
  ratio: [比率, 割合, 比, 縮尺]
  score: [勝利, 勝ち, 勝っ, 快勝, 圧勝, 敗れ, 敗北, 負け, 破っ, 破り, 下し, 引き分け, リード, 逆転, スコア, 試合, 完封, 制し, セット, 前半]
  clock: [午前, 午後, 時間, 開始, 開場, 開演, 受付, 日]
  duration: [タイム, 記録, ペース]
  list: [それぞれ, 順に]
  measure: [度, 倍, 万, 億, 円, 秒, 歳, キロ, メートル, センチ, グラム, 平方, ポイント, トン, ミリ, リットル, ヘクタール, パーセント, ドル, 兆, インチ, 畳, 時間]
  time_zone: [utc, gmt]
  particle: [は, が, を, に, で, も, と, の]
  size: [サイズ, インチ, 解像度]
  electricity: [電流, 充電, 電圧, 出力, 定格]
  temperature: [温度, 気温, オーブン, 体温]
  physics: [力, エネルギー, 色温度]
  weight: [重, 積載]
  rate: [秒, 分, 時, 日, 週, 月, 年, 泊, 人, 名, 回, 個, 件, 枚, 本, 台, キロ, 坪]
  range_start: [曜, 曜日, 正午, 月, 火, 水, 木, 金, 土, 上旬, 中旬, 下旬]
  range_end: [午前, 午後, 正午, 翌, 同, 深夜, 夜, 令和, 平成, 昭和, 紀元, 月曜, 火, 水, 木, 金, 土, 日, 第]
  hyphenated: [炭素, ウラン, セシウム, ヨウ素, ミグ, スホーイ]
  negative: [は, が, を, で, に, と, も, 温, 比, 約, から, 低, 高]
  menu: [設定, メニュー, クリック, タップ, 選択, 開]
  numbered: [第]
  numbered_after: [期, 型, 世, 章, 部, 類, 種]
  bracketed: [区間, 配列, は, が]
  not_numeral: [md, dc, cd, cv, mc, mix, di, div, mi, li, mm, cm, ml, xl, xxl, xxx, cc, ci, cli, dl, dm, lv, mv, dv, v, x]
