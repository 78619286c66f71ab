# Builds the libdnf5 plugin. gitmeta.spec calls this.

PYTHON = /usr/bin/python3
VERSION = 0.0.0
CXXFLAGS ?= -O2

gitmeta.so: $(patsubst %.cpp,%.o,$(wildcard *.cpp))
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -shared -o $@ $^ $$(pkg-config --libs libdnf5)

%.o: %.cpp $(wildcard *.hpp)
	$(CXX) $(CXXFLAGS) -std=c++20 -Wall -Wextra -fPIC -fvisibility=hidden \
		-DGITMETA_PYTHON='"$(PYTHON)"' -DGITMETA_VERSION=$$(echo $(VERSION) | tr . ,) \
		$$(pkg-config --cflags libdnf5) -c $<
