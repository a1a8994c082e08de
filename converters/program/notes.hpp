#pragma once

#include <string>
#include <vector>

namespace lamina {

/// What a conversion has to say, as short sentences, by whom they concern.
struct Notes {
  /// Each asks the user to choose, check or change something.
  std::vector<std::string> advice;
  /// What training would hold or gain, for those who fine-tune.
  std::vector<std::string> training;
  /// Choices that need no answer, such as how the batch was read.
  std::vector<std::string> background;
};

}  // namespace lamina
