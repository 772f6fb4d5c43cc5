// Draws an SPZ file with WebGL 2: an ellipse a Gaussian, farthest first. The shader unpacks the file's own bytes.

const ROW = 819;  // Gaussians in a row of the texture, at five texels each

const COMMON = `#version 300 es
precision highp float;
precision highp int;
uniform mat3 axes;  // the camera's right, up and forward
uniform vec3 eye;
uniform vec3 lens;  // half the width, half the height and the focal length, in pixels
`;

const SPLAT_VERTEX = `
uniform highp usampler2D data;
layout(location = 0) in uint index;
out vec2 offset;
flat out vec4 colour;

uvec4 texel(int k) { return texelFetch(data, ivec2(int(index % ${ROW}u) * 5 + k, index / ${ROW}u), 0); }
vec4 bytes(uint word) { return vec4(uvec4(word) >> uvec4(0, 8, 16, 24) & 255u); }

vec4 quaternion(uint word) {
  uvec3 fields = uvec3(word) >> uvec3(20, 10, 0);
  vec3 v = vec3(fields & 511u) / 511.0 * sqrt(0.5) * (1.0 - 2.0 * vec3(fields >> 9 & 1u));
  vec4 q = vec4(v, sqrt(max(0.0, 1.0 - dot(v, v))));
  uint largest = word >> 30;
  return largest == 0u ? q.wxyz : largest == 1u ? q.xwyz : largest == 2u ? q.xywz : q;
}

vec3 turn(vec4 q, vec3 v) { return v + 2.0 * cross(q.xyz, cross(q.xyz, v) + q.w * v); }

// Four coefficients of red, green and blue lie in three words.
vec3 four(uint a, uint b, uint c, vec4 basis) {
  vec4 p = bytes(a), q = bytes(b), r = bytes(c);
  return (mat4x3(p, q, r) * basis) / 128.0 - dot(basis, vec4(1));
}

vec3 harmonics(vec3 d) {
  float x = d.x, y = d.y, z = d.z, xx = x * x, yy = y * y, zz = z * z;
  uvec4 a = texel(2), b = texel(3), c = texel(4);
  return four(a.x, a.y, a.z, vec4(0.488603 * vec3(-y, z, -x), 1.092548 * x * y))
    + four(a.w, b.x, b.y, vec4(-1.092548 * y * z, 0.315392 * (3.0 * zz - 1.0), -1.092548 * x * z, 0.546274 * (xx - yy)))
    + four(b.z, b.w, c.x, vec4(-0.590044 * y * (3.0 * xx - yy), 2.890611 * x * y * z,
                               -0.457046 * y * (5.0 * zz - 1.0), 0.373176 * z * (5.0 * zz - 3.0)))
    + four(c.y, c.z, c.w, vec4(-0.457046 * x * (5.0 * zz - 1.0), 1.445306 * z * (xx - yy),
                               -0.590044 * x * (xx - 3.0 * yy), 0.0));
}

void main() {
  uvec4 first = texel(0), shape = texel(1);
  vec3 away = uintBitsToFloat(first.xyz) - eye, p = away * axes;
  vec2 slope = p.xy / p.z;
  gl_Position = vec4(0, 0, 2, 1);
  if (p.z <= 0.0 || any(greaterThan(abs(slope), 1.5 * lens.xy / lens.z))) return;

  // The two rows of the projection's Jacobian, in the Gaussian's own whitened frame.
  vec4 back = quaternion(shape.x) * vec4(-1, -1, -1, 1);
  vec3 scales = exp(bytes(shape.y).xyz / 16.0 - 10.0) * lens.z / p.z;
  vec3 u = scales * turn(back, axes * vec3(1, 0, -slope.x)), v = scales * turn(back, axes * vec3(0, 1, -slope.y));
  float xx = dot(u, u) + 0.15, xy = dot(u, v), yy = dot(v, v) + 0.15;
  float sharp = dot(cross(u, v), cross(u, v)), blurred = sharp + 0.15 * (xx + yy - 0.15);

  vec4 rgba = bytes(first.w) / 255.0;
  vec3 rgb = 0.5 + (rgba.rgb - 0.5) * (0.282095 / 0.15) + harmonics(normalize(away));
  colour = vec4(max(rgb, 0.0), rgba.a * sqrt(sharp / blurred));
  if (colour.a < 1.0 / 255.0) return;

  float major = 0.5 * (xx + yy) + length(vec2(0.5 * (xx - yy), xy)), angle = 0.5 * atan(2.0 * xy, xx - yy + 1e-9);
  offset = (vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0 - 1.0) * min(3.0, sqrt(2.0 * log(255.0 * colour.a)));
  vec2 along = vec2(cos(angle), sin(angle)), extent = offset * sqrt(vec2(major, blurred / major));
  gl_Position = vec4((lens.z * slope + extent.x * along + extent.y * vec2(-along.y, along.x)) / lens.xy, 0, 1);
}`;

const SPLAT_FRAGMENT = `
in vec2 offset;
flat in vec4 colour;
out vec4 result;
void main() { result = vec4(colour.rgb, 1) * min(0.99, colour.a * exp(-0.5 * dot(offset, offset))); }`;

const SKY_VERTEX = `
void main() { gl_Position = vec4(vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0 - 1.0, 0, 1); }`;

const SKY_FRAGMENT = `
uniform sampler2D sky;
out vec4 result;
void main() {
  vec3 d = normalize(axes * vec3(gl_FragCoord.xy - lens.xy, lens.z));
  result = texture(sky, vec2(atan(d.x, -d.z) / 6.283185 + 0.5, acos(d.y) / 3.141593));
}`;

// The file's columns, as 20 words a Gaussian: position, colour, rotation, scales, two unused, harmonics.
function interleave(file) {
  const view = new DataView(file.buffer), count = view.getUint32(8, true);
  const rest = 3 * file[12] * (file[12] + 2), step = 2 ** -file[13];
  const rows = new Uint8Array(80 * ROW * Math.ceil(count / ROW)).fill(128), floats = new Float32Array(rows.buffer);
  const positions = new Float32Array(3 * count);
  for (let k = 0; k < 3 * count; k++) {
    floats[20 * Math.floor(k / 3) + k % 3] = positions[k] = (view.getInt32(15 + 3 * k, true) >> 8) * step;
  }
  let from = 16 + 9 * count;
  for (const [to, width] of [[15, 1], [12, 3], [20, 3], [16, 4], [32, rest]]) {
    for (let i = 0; i < count; i++) for (let k = 0; k < width; k++) rows[80 * i + to + k] = file[from++];
  }
  return { count, positions, words: new Uint32Array(rows.buffer) };
}

// Each Gaussian's middle standard deviation.
function widths(file, count) {
  return Float32Array.from({ length: count }, (_, i) => {
    const at = 16 + 13 * count + 3 * i, a = file[at], b = file[at + 1], c = file[at + 2];
    return Math.exp((a + b + c - Math.min(a, b, c) - Math.max(a, b, c)) / 16 - 10);
  });
}

// A radix sort on the bits of the distance, which rise with it.
function farthestFirst(positions, setbacks, [x, y, z]) {
  const count = positions.length / 3, distances = new Float32Array(count), keys = new Uint32Array(distances.buffer);
  let order = new Uint32Array(count), spare = new Uint32Array(count);
  for (let i = 0; i < count; i++) {
    const right = positions[3 * i] - x, up = positions[3 * i + 1] - y, back = positions[3 * i + 2] - z;
    distances[i] = Math.sqrt(right * right + up * up + back * back) + setbacks[i];
    order[i] = i;
  }
  for (const shift of [7, 19]) {
    const starts = new Uint32Array(4097);
    for (let i = 0; i < count; i++) starts[(~keys[i] >> shift & 4095) + 1]++;
    for (let k = 0; k < 4096; k++) starts[k + 1] += starts[k];
    for (let i = 0; i < count; i++) spare[starts[~keys[order[i]] >> shift & 4095]++] = order[i];
    [order, spare] = [spare, order];
  }
  return order;
}

function link(gl, vertex, fragment) {
  const program = gl.createProgram();
  for (const [kind, source] of [[gl.VERTEX_SHADER, vertex], [gl.FRAGMENT_SHADER, fragment]]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, COMMON + source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
    if (!gl.getShaderParameter(shader, gl.COMPILE_STATUS)) throw new Error(gl.getShaderInfoLog(shader));
  }
  gl.linkProgram(program);
  return program;
}

function texture(gl, filter, ...image) {
  const made = gl.createTexture();
  gl.bindTexture(gl.TEXTURE_2D, made);
  for (const name of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(gl.TEXTURE_2D, name, filter);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
  gl.texImage2D(gl.TEXTURE_2D, 0, ...image);
  if (gl.getError()) throw new Error("the scene is too large for this device");
  return made;
}

// Gives a function that draws from an eye, with the camera's axes and its focal length in pixels.
// Each Gaussian is sorted as if it lay `setback` times its width farther away.
function renderer(canvas, file, sky, setback) {
  const gl = canvas.getContext("webgl2", { alpha: false, antialias: false, depth: false });
  if (!gl) throw new Error("this browser has no WebGL 2");
  const { count, positions, words } = interleave(file);
  const setbacks = widths(file, count).map((width) => setback * width);
  const data = [gl.RGBA32UI, 5 * ROW, Math.ceil(count / ROW), 0, gl.RGBA_INTEGER, gl.UNSIGNED_INT, words];
  const passes = [
    [link(gl, SKY_VERTEX, SKY_FRAGMENT), texture(gl, gl.LINEAR, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, sky), 1],
    [link(gl, SPLAT_VERTEX, SPLAT_FRAGMENT), texture(gl, gl.NEAREST, ...data), count],
  ];
  gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
  gl.enableVertexAttribArray(0);
  gl.vertexAttribIPointer(0, 1, gl.UNSIGNED_INT, 0, 0);
  gl.vertexAttribDivisor(0, 1);
  gl.enable(gl.BLEND);
  gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
  let sortedFrom;
  return (eye, axes, focal) => {
    if (sortedFrom !== String(eye)) {
      gl.bufferData(gl.ARRAY_BUFFER, farthestFirst(positions, setbacks, eye), gl.DYNAMIC_DRAW);
      sortedFrom = String(eye);
    }
    gl.viewport(0, 0, canvas.width, canvas.height);
    for (const [program, picture, instances] of passes) {
      gl.useProgram(program);
      gl.bindTexture(gl.TEXTURE_2D, picture);
      gl.uniformMatrix3fv(gl.getUniformLocation(program, "axes"), false, axes.flat());
      gl.uniform3fv(gl.getUniformLocation(program, "eye"), eye);
      gl.uniform3f(gl.getUniformLocation(program, "lens"), canvas.width / 2, canvas.height / 2, focal);
      gl.drawArraysInstanced(gl.TRIANGLE_STRIP, 0, 4, instances);
    }
  };
}
