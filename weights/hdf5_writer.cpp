#include <fmt/format.h>

#include <algorithm>

#include "lamina/error.hpp"
#include "weights/block_writer.hpp"
#include "weights/hdf5_access.hpp"
#include "weights/weights_file.hpp"

namespace lamina {
namespace {

/// In the earliest format an attribute is one header message of under 64 KB, its name, type and
/// shape included.
constexpr size_t kLargestEarlyAttribute = 65472;

/// Strings of one width, each with at least one zero after it.
struct FixedStrings {
  explicit FixedStrings(const std::vector<std::string>& strings) : count(strings.size()) {
    for (const std::string& text : strings) {
      width = std::max(width, text.size() + 1);
    }
    for (const std::string& text : strings) {
      bytes.append(text).append(width - text.size(), '\0');
    }
  }

  hsize_t count;
  size_t width = 1;
  std::string bytes;
};

void writeAttribute(const H5::H5Object& holder, const char* name, const FixedStrings& strings) {
  const H5::StrType type(H5::PredType::C_S1, strings.width);
  type.setStrpad(H5T_STR_NULLPAD);
  holder.createAttribute(name, type, H5::DataSpace(1, &strings.count))
      .write(type, strings.bytes.data());
}

/// HDF5's C++ API has no class for a group's creation properties.
H5::Group createGroup(const H5::Group& parent, const std::string& name,
                      const H5::PropList& properties) {
  const hid_t id =
      H5Gcreate2(parent.getId(), name.c_str(), H5P_DEFAULT, properties.getId(), H5P_DEFAULT);
  H5::Group group(id);
  H5Gclose(id);
  return group;
}

/// Lets HDF5 write all but the values into `image`, and gives the places that it left for them.
std::vector<Placement> layOut(const WeightSet& weights, SparseImage& image) {
  std::vector<std::string> names;
  names.reserve(weights.layers.size());
  for (const LayerWeights& layer : weights.layers) {
    names.push_back(layer.layer);
  }
  const FixedStrings layerNames(names);

  const H5::FileAccPropList access = accessTo(image);
  const bool crowded = layerNames.bytes.size() > kLargestEarlyAttribute;
  access.setLibverBounds(crowded ? H5F_LIBVER_V18 : H5F_LIBVER_EARLIEST, H5F_LIBVER_V18);
  const H5::FileCreatPropList fileProperties;
  const H5::PropList groupProperties(H5P_GROUP_CREATE);
  const H5::DSetCreatPropList dataProperties;
  dataProperties.setLayout(H5D_CONTIGUOUS);
  dataProperties.setAllocTime(H5D_ALLOC_TIME_EARLY);
  dataProperties.setFillTime(H5D_FILL_TIME_NEVER);
  for (const hid_t id : {fileProperties.getId(), groupProperties.getId(), dataProperties.getId()}) {
    H5Pset_obj_track_times(id, false);  // the same model gives the same bytes
  }

  std::vector<Placement> placements;
  H5::H5File file("weights", H5F_ACC_TRUNC, fileProperties, access);
  writeAttribute(file, kLayerNamesAttribute, layerNames);
  if (!weights.id.empty()) {
    writeAttribute(file, kIdAttribute, FixedStrings({weights.id}));
  }
  for (const LayerWeights& layer : weights.layers) {
    const H5::Group outer = createGroup(file, layer.layer, groupProperties);
    const H5::Group inner = createGroup(outer, layer.layer, groupProperties);
    names.clear();
    for (const WeightArray& array : layer.arrays) {
      if (array.values.size() == 0 || array.values.size() != elementCount(array.shape)) {
        throw Error(fmt::format("layer '{}': {} values do not make a {} of shape {}", layer.layer,
                                array.values.size(), array.name, toString(array.shape)));
      }
      const std::vector<hsize_t> sizes(array.shape.begin(), array.shape.end());
      const H5::DataSet data = inner.createDataSet(
          array.name + ":0", H5::PredType::IEEE_F32LE,
          H5::DataSpace(static_cast<int>(sizes.size()), sizes.data()), dataProperties);
      placements.push_back(
          {static_cast<int64_t>(data.getOffset()), array.values, layer.layer, array.name});
      names.push_back(fmt::format("{}/{}:0", layer.layer, array.name));
    }
    writeAttribute(outer, kWeightNamesAttribute, FixedStrings(names));
  }
  file.close();
  return placements;
}

}  // namespace

void writeWeights(const WeightSet& weights, const File& file) {
  SparseImage image;
  std::vector<Placement> placements;
  try {
    const Hdf5Lock lock;
    placements = layOut(weights, image);
  } catch (const H5::Exception& error) {
    throw Error(fmt::format("cannot lay out the weights file: {}", error.getDetailMsg()));
  }
  writeInBlocks(file, image, std::move(placements));
}

}  // namespace lamina
