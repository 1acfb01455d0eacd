#include "suites/common/filler.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace quantgate {
namespace {

// No word has two spellings: a model that copies it would choose its own.
constexpr std::string_view openers =
    "Last spring,|By all accounts,|One evening,|Years ago,|To our surprise,|As usual,|"
    "Soon afterwards,|That same week,|Against advice,|For a wager,|Once again,|In the end,|"
    "Without a word,|On a whim,|After some thought,|With great care,|Out of habit,|"
    "Rather late,|Early on,|Meanwhile,|Quite by chance,|As a kindness,|In good spirits,|"
    "Much later,";
constexpr std::string_view people =
    "the baker|a surveyor|the old ferryman|her cousin|the night porter|a wandering printer|"
    "the beekeeper|our grocer|the mayor|a young doctor|his sister|the schoolteacher|"
    "a retired sailor|the gardener|my uncle|the tailor|a farmer|the librarian|their landlord|"
    "a painter|the postman|an engineer|the cook|a tall stranger";
constexpr std::string_view deeds =
    "repaired|painted|measured|borrowed|carried|sketched|inspected|sold|cleaned|weighed|found|"
    "returned|bought|admired|dropped|moved|wrapped|ordered|photographed|lifted|delivered|"
    "described|polished|covered";
constexpr std::string_view things =
    "a wooden ladder|the copper kettle|a crate of pears|the garden gate|an oil lamp|"
    "the blue canoe|a winter coat|the church clock|a leather saddle|the kitchen table|"
    "a silver spoon|the broken fence|a sack of flour|the red bicycle|a stone bench|"
    "the heavy curtain|a glass bowl|the fishing net|a small piano|the iron stove|"
    "a basket of eggs|the green door|a paper kite|the tin bucket";
constexpr std::string_view settings =
    "before the rain began|on market day|near the docks|after a long lunch|behind the mill|"
    "at the end of autumn|while the town slept|beside the orchard|under the bridge|"
    "during the festival|at the station|in the square|across the river|before sunrise|"
    "outside the school|along the coast|in thick fog|next to the well|after the storm|"
    "up on the hill|at low tide|in the back yard|by the lake|towards midnight";

std::vector<std::string> deal(Random& random) {
  static const std::array decks = {split(openers, '|'), split(people, '|'), split(deeds, '|'),
                                   split(things, '|'), split(settings, '|')};
  std::vector<std::string> sentences(decks.front().size());
  for (const std::vector<std::string>& deck : decks) {
    const std::vector<size_t> order = random.permutation(deck.size());
    for (size_t i = 0; i < sentences.size(); ++i) {
      sentences[i] += (sentences[i].empty() ? "" : " ") + deck.at(order.at(i));
    }
  }
  return sentences;
}

size_t words_in(const std::string& text) {
  return 1 + std::count(text.begin(), text.end(), ' ');
}

}  // namespace

std::vector<std::string> filler_sentences(size_t words, Random& random) {
  std::vector<std::string> sentences;
  for (size_t left = words; left > 0;) {
    for (std::string& sentence : deal(random)) {
      if (left == 0) {
        break;
      }
      while (words_in(sentence) > left) {
        sentence.erase(sentence.rfind(' '));
      }
      left -= words_in(sentence);
      sentences.push_back(sentence + ".");
    }
  }
  return sentences;
}

std::vector<std::string> filler_nouns() {
  std::vector<std::string> nouns;
  for (const std::string_view list : {things, people}) {
    for (const std::string& phrase : split(list, '|')) {
      nouns.push_back(phrase.substr(phrase.rfind(' ') + 1));
    }
  }
  return nouns;
}

size_t words_in_a_deal() {
  Random any(0, "");
  return words_in(join(deal(any), " "));
}

}  // namespace quantgate
