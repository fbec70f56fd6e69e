// Shift-and-add refocusing in WebGL 2: the weighted mean of the views, aligned at one disparity.

const VERTEX_SHADER = `#version 300 es
uniform vec2 margin; // cropped from each side, in texture coordinates
out vec2 uv;
void main() {
  vec2 corner = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
  uv = mix(margin, 1.0 - margin, corner);
  gl_Position = vec4(corner.x * 2.0 - 1.0, 1.0 - corner.y * 2.0, 0.0, 1.0);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
uniform mediump sampler2DArray views;
uniform ivec2 grid;        // columns, rows
uniform vec2 viewpoint;    // column, row
uniform float radius;      // of the aperture, in view steps
uniform mat2 shiftPerView; // of a point in focus, in texture coordinates
in vec2 uv;
out vec4 color;
void main() {
  ivec2 first = max(ivec2(floor(viewpoint - radius)), 0);
  ivec2 last = min(ivec2(ceil(viewpoint + radius)), grid - 1);
  vec4 sum = vec4(0.0);
  float weightSum = 0.0;
  for (int row = first.y; row <= last.y; row++) {
    for (int column = first.x; column <= last.x; column++) {
      vec2 view = vec2(column, row);
      float weight = clamp(radius + 1.0 - distance(view, viewpoint), 0.0, 1.0);
      vec2 shift = shiftPerView * (view - vec2(grid - 1) / 2.0);
      sum += weight * textureLod(views, vec3(uv + shift, row * grid.x + column), 0.0);
      weightSum += weight;
    }
  }
  color = sum / weightSum;
}`;

/** Upload the row-major `images`, and return a function that renders a refocused image. */
function createRenderer(gl, images, { grid, viewSize, margin, parallax: [[a, b], [c, d]] }) {
  const [width, height] = viewSize;
  const program = gl.createProgram();
  for (const [type, source] of [
    [gl.VERTEX_SHADER, VERTEX_SHADER],
    [gl.FRAGMENT_SHADER, FRAGMENT_SHADER],
  ]) {
    const shader = gl.createShader(type);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);

  const target = gl.TEXTURE_2D_ARRAY;
  gl.bindTexture(target, gl.createTexture());
  gl.texStorage3D(target, 1, gl.RGBA8, width, height, images.length);
  gl.texParameteri(target, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
  gl.texParameteri(target, gl.TEXTURE_WRAP_S, gl.CLAMP_TO_EDGE);
  gl.texParameteri(target, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
  gl.pixelStorei(gl.UNPACK_PREMULTIPLY_ALPHA_WEBGL, true);
  images.forEach((image, layer) =>
    gl.texSubImage3D(target, 0, 0, 0, layer, width, height, 1, gl.RGBA, gl.UNSIGNED_BYTE, image),
  );

  const getLocation = (name) => gl.getUniformLocation(program, name);
  gl.uniform2iv(getLocation("grid"), grid);
  gl.uniform2f(getLocation("margin"), margin[0] / width, margin[1] / height);
  return (viewpoint, radius, disparity) => {
    const shiftPerView = [a / width, c / height, b / width, d / height].map((v) => v * disparity);
    gl.uniform2fv(getLocation("viewpoint"), viewpoint);
    gl.uniform1f(getLocation("radius"), radius);
    gl.uniformMatrix2fv(getLocation("shiftPerView"), false, shiftPerView);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  };
}
