#include "suites/traffic/texts.hpp"

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "suites/common/filler.hpp"

namespace quantgate::traffic {
namespace {

constexpr int64_t words_in_a_sentence = 7;
constexpr int64_t longest_sentence = 16;  // of the filler, in words

// A sentence is one phrase of each deck. The last has its ending.
struct Decks {
  std::array<std::string_view, 3> phrases;
  const char* space = " ";
  const char* between = " ";
};

const Decks& decks_of(Level script) {
  static const std::map<Level, Decks> all = {
      {Level::code,
       {{"total|rows[0]|self.limit|cache[key]|best_score|width, height|result",
         "= sum(values)|= "
         "load(path)[1:]|+= len(items)|= {\"size\": 48}|= max(a, b) - 1|= f\"{name}_{i}\"|= not "
         "done",
         "# in bytes|# may be empty|# checked above|if ready else None|or default|# see parse()|"
         "# rounded down"},
        " ",
        "\n"}},
      {Level::chinese,
       {{"昨天下午，|下雨之前，|去年秋天，|吃过晚饭，|天刚亮时，|过节那天，|散会以后，",
         "那位老木匠|我的邻居|一个小学生|图书管理员|她的哥哥|新来的医生|面包店老板",
         "修好了院子的门。|买了一篮鸡蛋。|画了一座石桥。|找到了旧地图。|借走了自行车。|"
         "擦亮了铜水壶。|寄出了两封信。"},
        "",
        ""}},
      {Level::korean,
       {{"해가 뜨기 전에|지난 주말에|회의가 끝나고|눈 오는 날|퇴근하는 길에|축제 기간에|한밤중에",
         "우리 삼촌은|빵집 주인이|옆집 학생은|늙은 뱃사공이|도서관 사서는|우체부가|그 화가는",
         "자전거를 빌렸습니다.|울타리를 칠했습니다.|주전자를 닦았습니다.|달걀을 샀습니다.|"
         "사다리를 옮겼습니다.|시계를 맞추었습니다.|그물을 말렸습니다."}}},
      {Level::russian,
       {{"Прошлой весной|После обеда|Рано утром|Перед грозой|В субботу|Поздно вечером|На ярмарке",
         "старый плотник|наш сосед|молодой врач|мой дядя|сельский учитель|почтальон|садовник",
         "починил калитку.|купил корзину груш.|нарисовал мост.|продал лодку.|принёс лестницу.|"
         "покрасил забор.|нашёл медный чайник."}}},
      {Level::hindi,
       {{"कल सुबह|पिछले साल|बारिश के बाद|शाम को|मेले के दिन|दोपहर में|रविवार को",
         "किसान ने|मेरे चाचा ने|डाकिये ने|एक छात्र ने|हमारे पड़ोसी ने|माली ने|दर्ज़ी ने",
         "दरवाज़ा खोला।|नई किताब खरीदी।|चाय बनाई।|एक पत्र लिखा।|साइकिल बेची।|पेड़ लगाया।|"
         "पुराना नक्शा देखा।"}}},
      {Level::arabic,
       {{"في الصباح|قبل المطر|يوم السوق|بعد الغداء|في العام الماضي|عند الغروب|ليلة العيد",
         "أصلح النجار|اشترى جارنا|رسم الطالب|وجد الصياد|باع التاجر|نقل عمي|نظف الحارس",
         "الباب القديم.|سلما خشبيا.|قاربا صغيرا.|دراجة حمراء.|مصباحا نحاسيا.|طاولة المطبخ.|"
         "ساعة كبيرة."}}},
      {Level::emoji,
       {{"Zoë 😀|José 🎉|Björn 🚀|Françoise 🌍|Łukasz 🔥|Nguyễn 🐍|Şebnem 🌙",
         "ordered a café crème|paid €12 for a piñata|met the señora|baked a soufflé|"
         "walked 5 km at −3 °C|read a naïve résumé|hummed an étude",
         "in São Paulo 🍕.|near Zürich 🚲.|in Kraków 🎈.|outside Malmö 🐟.|in Reykjavík 📚.|"
         "by the Rhône 🌻.|in Đà Nẵng 🍜."}}}};
  return all.at(script);
}

Level script_of(char32_t letter) {
  constexpr auto blocks = std::to_array<std::pair<char32_t, Level>>({{0x1F000, Level::emoji},
                                                                     {0xAC00, Level::korean},
                                                                     {0x3040, Level::chinese},
                                                                     {0x1E00, Level::emoji},
                                                                     {0x900, Level::hindi},
                                                                     {0x590, Level::arabic},
                                                                     {0x370, Level::russian}});
  for (const auto& [first, script] : blocks) {
    if (letter >= first) {
      return script;
    }
  }
  return Level::emoji;
}

}  // namespace

std::string text_in(Level script, int64_t words, Random& random) {
  if (script == Level::english) {
    // The last is cut short, which a model would finish or leave out.
    std::vector<std::string> sentences =
        filler_sentences(static_cast<size_t>(words + longest_sentence / 2), random);
    sentences.resize(std::max<size_t>(sentences.size() - 1, 1));
    return join(sentences, " ");
  }
  const Decks& decks = decks_of(script);
  std::vector<std::vector<std::string>> shuffled;
  for (const std::string_view deck : decks.phrases) {
    const std::vector<std::string> phrases = split(deck, '|');
    shuffled.emplace_back();
    for (const size_t place : random.permutation(phrases.size())) {
      shuffled.back().push_back(phrases[place]);
    }
  }
  // The decks turn at three speeds, so that no sentence comes twice among 343.
  const size_t size = shuffled[0].size();
  std::vector<std::string> sentences;
  for (size_t i = 0; std::ssize(sentences) * words_in_a_sentence < words; ++i) {
    const size_t lap = i / size;
    sentences.push_back(join({shuffled[0][i % size], shuffled[1][(i + lap) % size],
                              shuffled[2][(i + 3 * lap + lap / size) % size]},
                             decks.space));
  }
  return join(sentences, decks.between);
}

Level script_of(std::string_view text) {
  std::map<Level, size_t> counts = {{Level::english, 8}};
  for (size_t at = 0; at < text.size();) {
    const Character next = first_character(text.substr(at));
    if (next.length > 1 && next.code_point != 0xFFFD) {
      ++counts[script_of(next.code_point)];
    }
    at += std::max<size_t>(next.length, 1);
  }
  return std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; })->first;
}

}  // namespace quantgate::traffic
